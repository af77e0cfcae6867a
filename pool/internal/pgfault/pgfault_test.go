package pgfault_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

func fatal(code, message string) error {
	return fmt.Errorf("server error: %w", &pgconn.PgError{Severity: "FATAL", Code: code, Message: message})
}

func TestClassify(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	for want, errs := range map[pool.DialFailure][]error{
		pool.DialTransient: {refused, context.DeadlineExceeded, fatal("57P03", "starting up"), fatal("08P01", "server shutting down")},
		pool.DialPermanent: {
			fatal("28P01", ""), fatal("28000", ""), fatal("3D000", ""), fatal("42501", ""),
			fatal("08P01", "SASL authentication failed"), errors.Join(refused, fatal("28P01", "")),
		},
		pool.DialServerFull: {
			fatal("53300", ""), fatal("08P01", "no more connections allowed (max_client_conn)"),
			fatal("08P01", "client connections exceeded (max_db_client_connections)"),
			errors.Join(fatal("28000", "no TLS here"), fatal("53300", "")), errors.Join(fatal("53300", ""), fatal("28000", "")),
		},
	} {
		for _, err := range errs {
			if got := pgfault.Classify(err); got != want {
				t.Errorf("%v: got %d, want %d", err, got, want)
			}
		}
	}
}

func TestBroken(t *testing.T) {
	for want, errs := range map[bool][]error{
		true: {
			io.ErrUnexpectedEOF, &net.OpError{Op: "read", Err: syscall.ECONNRESET}, &net.OpError{Op: "read", Err: syscall.ETIMEDOUT},
			fatal("08P01", "server conn crashed?"), &pgconn.PgError{Severity: "ВАЖНО", Code: "57P01"},
		},
		false: {
			nil, context.Canceled, context.DeadlineExceeded, fatal("25P03", ""), &pgconn.PgError{Severity: "ERROR", Code: "57014"},
			&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}, &net.OpError{Op: "write", Err: net.ErrClosed},
		},
	} {
		for _, err := range errs {
			if pgfault.Broken(err) != want {
				t.Errorf("%v: want %v", err, want)
			}
		}
	}
}

// A session has only the parameters that the server reported.
type session struct {
	*pgconn.PgConn
	on string
}

func (s session) ParameterStatus(key string) string {
	if key == s.on {
		return "on"
	}
	return "off"
}

func TestFailoverResetsAtMostOnceASecondAndSeldomForAReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writable, demoted, standby := session{}, session{on: "default_transaction_read_only"}, session{on: "in_hot_standby"}
		var f pgfault.Failover
		judge := func(born, now session, want pgfault.Remedy) {
			t.Helper()
			if got := f.Judge(now, f.Opened(born)); got != want {
				t.Errorf("got %d, want %d", got, want)
			}
		}
		judge(standby, standby, pgfault.Keep)
		for _, pause := range []time.Duration{5 * time.Second, 10 * time.Second, 20 * time.Second} {
			time.Sleep(pause - time.Millisecond)
			judge(standby, standby, pgfault.Keep)
			time.Sleep(time.Millisecond)
			judge(standby, standby, pgfault.ReplaceAll)
		}
		time.Sleep(time.Second)
		judge(writable, writable, pgfault.Keep)
		judge(writable, demoted, pgfault.ReplaceAll)
		judge(writable, demoted, pgfault.Replace)
		judge(standby, standby, pgfault.Keep)
		time.Sleep(time.Second)
		judge(standby, standby, pgfault.ReplaceAll)
	})
}

func TestGraceFollowsTheFastestDialOfTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f pgfault.FastestDial
		for _, step := range []struct{ after, took, counts time.Duration }{
			{0, time.Second, time.Second},
			{0, time.Millisecond, time.Millisecond},
			{time.Second, time.Second, time.Millisecond},
			{time.Minute, time.Second, time.Second},
		} {
			time.Sleep(step.after)
			if f.Note(step.took); f.Grace() != 100*time.Millisecond+2*step.counts {
				t.Errorf("%+v: got %v", step, f.Grace())
			}
		}
	})
}
