package hangup

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// A goroutine that waited for the network in the bubble would keep this sleep from ever ending.
func TestTimePassesInASynctestBubbleBesideAWatch(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	synctest.Test(t, func(t *testing.T) {
		defer new(Watcher).Watch(conn, func() { t.Error("a hang-up was reported") })()
		time.Sleep(time.Second)
	})
}
