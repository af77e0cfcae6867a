package setting_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/setting"
)

func TestAnErrorNamesTheFieldAndItsValue(t *testing.T) {
	for _, c := range []struct {
		err  error
		want string
	}{
		{setting.NotNegative("Size", 0), "<nil>"},
		{setting.NotNegative("Size", int32(-1)), "Size is -1, and must not be negative"},
		{setting.NotNegative("Pause", -time.Second), "Pause is -1s, and must not be negative"},
		{setting.UpTo("Percent", 100, 100), "<nil>"},
		{setting.UpTo("Percent", 101, 100), "Percent is 101, and must be from 0 to 100"},
		{setting.UpTo("Percent", -1, 100), "Percent is -1, and must be from 0 to 100"},
	} {
		if got := fmt.Sprint(c.err); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
