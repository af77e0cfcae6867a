package pgxpool_test

import "testing"

func TestBackendsKilledWhileIdleFailNoQuery(t *testing.T) {
	t.Parallel()
	db := postgres.NewDatabase(t)
	for _, dsn := range []string{db.DSN(), postgres.TLSDSN("dbname=" + db.Database), postgres.SocketDSN("dbname=" + db.Database)} {
		p := open(t, dsn+"&pool_max_conns=4&pool_health_check_period=5ms")
		fill(t, p, 4)
		_, err := db.KillBackends()
		ok(t, err)
		// The health check pings nothing, so only the watch on the sockets can have told it.
		eventually(t, "all are seen dead", func() bool { return p.Stats().ClosedBroken == 4 })
		ok(t, p.Ping(t.Context()))
		p.Close()
	}
}
