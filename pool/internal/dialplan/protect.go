package dialplan

import "context"

// A Protection keeps a pool's only dial from being cut short when it stalls. It may be
// working through a list of hosts, which its replacement would start again.
type Protection int32

const (
	// WhileItsCallersWait is for a dial whose timeouts the pool cannot see. It gets as
	// long as it would from database/sql.
	WhileItsCallersWait Protection = iota + 1
	// UntilItEnds is for a dial whose timeouts the user has set.
	UntilItEnds
)

type dialKey struct{}

// Context returns ctx with d in it, for [Protect].
func (d *Dial) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, dialKey{}, d)
}

// Protect is for a front end's Dial function, which passes its context. It needs no lock.
func Protect(ctx context.Context, how Protection) {
	if d, ok := ctx.Value(dialKey{}).(*Dial); ok {
		d.protection.CompareAndSwap(0, int32(how))
	}
}

func (d *Dial) isProtected(s Summary) bool {
	how := Protection(d.protection.Load())
	return how == UntilItEnds || how == WhileItsCallersWait && !outlastedItsCallers(d, s)
}
