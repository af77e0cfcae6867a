package hangup

import "net"

// A Watcher leaves it to the scenario's connection to say when its peer hangs up.
type Watcher struct{}

func (*Watcher) Watch(conn net.Conn, hungUp func()) (stop func()) {
	if c, ok := conn.(interface{ OnHangUp(func()) }); ok {
		c.OnHangUp(hungUp)
	}
	return func() {}
}
