package pgxpool

import (
	"crypto/tls"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file completes a change of host that a group's Configure has made. pgconn also names the host in the TLS
// settings and the fallbacks, and sslmode=prefer gives every host a fallback. A key's dial would
// otherwise end on the old server whenever the new one was down or had no TLS.

var errLostTLS = errors.New("pgxpool: a key moved from a Unix socket to a host, and the dial would have no TLS: " +
	"name a host in the connection string, set TLSConfig, or say sslmode=disable")

// A dialPlan is where a dial would have gone before Configure ran.
type dialPlan struct {
	first     pgconn.FallbackConfig
	fallbacks map[*pgconn.FallbackConfig]pgconn.FallbackConfig
}

func planOf(c *pgconn.Config) dialPlan {
	plan := dialPlan{
		first:     pgconn.FallbackConfig{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig},
		fallbacks: make(map[*pgconn.FallbackConfig]pgconn.FallbackConfig, len(c.Fallbacks)),
	}
	for _, f := range c.Fallbacks {
		plan.fallbacks[f] = *f
	}
	return plan
}

// followHost moves what still names the old address to the new one, and drops the other old hosts.
// It writes to nothing that Configure has put in, which other dials may share.
func (old dialPlan) followHost(c *pgconn.Config) {
	if c.Host == old.first.Host && c.Port == old.first.Port {
		return
	}
	renameTLS(old.first, c.TLSConfig, c.Host)
	var kept []*pgconn.FallbackConfig
	for _, f := range c.Fallbacks {
		if was, isOld := old.fallbacks[f]; isOld {
			if isSameAddress(*f, was) { // Configure has left it alone.
				if !isSameAddress(was, old.first) {
					continue
				}
				f.Host, f.Port = c.Host, c.Port
			}
			renameTLS(was, f.TLSConfig, f.Host)
		}
		kept = append(kept, f)
	}
	c.Fallbacks = kept
}

func isSameAddress(a, b pgconn.FallbackConfig) bool { return a.Host == b.Host && a.Port == b.Port }

func renameTLS(was pgconn.FallbackConfig, t *tls.Config, host string) {
	if t != nil && t == was.TLSConfig && t.ServerName == was.Host {
		t.ServerName = host
	}
}

// checkTLS refuses plain text that nobody asked for. pgconn ignores sslmode for a Unix socket, which is also
// its default host, so even verify-full would be lost on the way to another.
func (old dialPlan) checkTLS(c *pgconn.Config, s source) error {
	leftSocket := isSocket(old.first.Host) && !isSocket(c.Host)
	if leftSocket && c.TLSConfig == nil && sslMode(s) != "disable" {
		return errLostTLS
	}
	return nil
}

func sslMode(s source) (mode string) {
	for _, p := range s.pairs {
		if p.key == "sslmode" {
			mode = p.value
		}
	}
	return mode
}

func isSocket(host string) bool {
	network, _ := pgconn.NetworkAddress(host, 0)
	return network == "unix"
}
