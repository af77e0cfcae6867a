//go:build !linux

package hangup

import "net"

// A Watcher reports nothing on this platform.
type Watcher struct{}

// Watch does nothing.
func (*Watcher) Watch(net.Conn, func()) (stop func()) { return func() {} }
