package sqlpool_test

import (
	"testing"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestAMaxConnsThatIsSetOverThePresetIsAlsoTheCapacity(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		config := sqlpool.Payments()
		config.MaxConns = 5
		p, _ := f.pool(config)
		if s := p.Stats(); s.MinIdle != 5 || s.MaxCapacity != 5 {
			t.Errorf("%+v", s)
		}
	})
}
