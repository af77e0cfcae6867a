package rivals_test

import (
	"context"
	"testing"

	"vitess.io/vitess/go/pools/smartconnpool"

	"github.com/tidemark-pool/tidemark/bench/cycle"
)

func BenchmarkCore(b *testing.B) {
	cycle.RunAll(b, cycle.Shapes(), append(cycle.Generic(), cycle.Subject{Name: "vitess", Run: runVitess})...)
}

type conn struct{ closed bool }

func (*conn) ApplySetting(context.Context, *smartconnpool.Setting) error { return nil }
func (*conn) ResetSetting(context.Context) error                         { return nil }
func (*conn) Setting() *smartconnpool.Setting                            { return nil }
func (c *conn) IsClosed() bool                                           { return c.closed }
func (c *conn) Close()                                                   { c.closed = true }

func runVitess(b *testing.B, shape cycle.Shape) {
	p := smartconnpool.NewPool(&smartconnpool.Config[*conn]{Capacity: int64(shape.Conns)})
	p.Open(func(context.Context) (*conn, error) { return new(conn), nil }, nil)
	b.Cleanup(p.Close)
	cycle.Time(b, shape, func(ctx context.Context) (*smartconnpool.Pooled[*conn], error) { return p.Get(ctx, nil) },
		func(c *smartconnpool.Pooled[*conn]) { c.Recycle() })
}
