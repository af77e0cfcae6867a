package pgfault_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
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
	noTLS := fmt.Errorf("tls error: %w", errors.New("server refused TLS connection"))
	for want, errs := range map[pool.DialFailure][]error{
		pool.DialTransient: {
			refused, context.DeadlineExceeded, fatal("57P03", "starting up"), fatal("08P01", "server shutting down"), fatal("XX000", "oops"),
			errors.Join(errors.New("read only connection"), fatal("28000", "no encryption")),
			errors.Join(fatal("28000", "no encryption"), fatal("57P03", "starting up")), errors.Join(refused, fatal("28000", "")),
			errors.Join(noTLS, fatal("57P03", "starting up")), errors.Join(noTLS, io.ErrUnexpectedEOF),
			errors.Join(fatal("08P01", "client_login_timeout (server down)"), fatal("08P01", "SSL required")),
			errors.Join(fatal("0A000", "cannot use serializable mode in a hot standby"), refused),
			fatal("55000", "not currently accepting connections"), fatal("53200", "out of memory"), fatal("25006", "from AfterConnect"),
			fatal("08P01", `database "shop" is disabled`), fatal("08P01", "query_wait_timeout"), fatal("08P01", "pgbouncer cannot connect to server"),
			fatal("08P01", "server login has been failing, cached error: the database system is starting up (server_login_retry)"),
		},
		pool.DialPermanent: {
			fatal("28P01", ""), fatal("28000", ""), fatal("3D000", ""), fatal("42501", ""),
			fatal("08P01", "SASL authentication failed"), errors.Join(refused, fatal("28P01", "")),
			errors.Join(fatal("28000", ""), fatal("28000", "")),
			errors.Join(noTLS, fatal("28000", "no such role")), errors.Join(refused, fatal("22023", "")),
			errors.Join(refused, &pgconn.PgError{Code: "28000", Routine: "InitializeSessionUserId"}),
			fatal("P0001", "from a login trigger"), fatal("08P01", "no authentication method is found"),
			fatal("08P01", "unsupported options startup parameter: only '-c config=val' is allowed"),
			fatal("08P01", "server login has been failing, cached error: permission denied for database (server_login_retry)"),
		},
		pool.DialServerFull: {
			fatal("53300", ""), fatal("08P01", "no more connections allowed (max_client_conn)"),
			fatal("XX000", "Max client connections reached"), fatal("XX000", "MaxClientsInSessionMode: max clients reached"),
			fatal("08P01", "client connections exceeded (max_db_client_connections)"), fatal("08P01", `too many connections for role "app"`),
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

func TestAStandbysRefusalIsKnownInAnyLanguage(t *testing.T) {
	for routine, want := range map[string]bool{"call_enum_check_hook": true, "RevalidateCachedQuery": false} {
		if got := pgfault.RefusedWrite(&pgconn.PgError{Code: "0A000", Message: "nicht möglich", Routine: routine}); got != want {
			t.Errorf("%s: got %v", routine, got)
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

func TestFailover(t *testing.T) {
	const s = time.Second
	writable, readOnly, standby := session{}, session{on: "default_transaction_read_only"}, session{on: "in_hot_standby"}
	type step struct {
		after  time.Duration
		opened *session // if nil, the pool's newest session refuses a write
		want   pgfault.Remedy
	}
	keep := func(after time.Duration) step { return step{after: after} }
	scout := func(after time.Duration) step { return step{after: after, want: pgfault.Scout} }
	primary, first := step{opened: &writable}, step{want: pgfault.FirstScout}
	for name, steps := range map[string][]step{
		"a replica":    {{opened: &standby}, keep(0), keep(s - 1), scout(1), scout(3 * s), keep(2*s - 1), scout(1)},
		"a late start": {{opened: &standby}, keep(0), scout(s), primary, {opened: &standby}, first},
		"a stale name": {primary, {opened: &standby}, first, primary, {want: pgfault.ReplaceAll}},
		"no new primary": {
			primary, first, keep(s - 1), scout(1), scout(3 * s), keep(2*s - 1), scout(1),
			scout(59 * s), scout(59 * s), keep(30*s - 1), scout(1),
		},
		"its scouts are read-only too": {primary, first, {opened: &readOnly}, keep(s - 1), scout(1), keep(0)},
		"a new primary":                {primary, first, primary, {want: pgfault.ReplaceAll}, primary, {want: pgfault.Replace}, {after: s, want: pgfault.FirstScout}},
		"a second demotion":            {primary, first, primary, {after: time.Minute, want: pgfault.FirstScout}},
		"a primary among replicas": slices.Concat(
			[]step{primary, first, primary, {want: pgfault.ReplaceAll}, primary, {after: s, opened: &standby}},
			slices.Repeat([]step{scout(0)}, 8),
			[]step{keep(0), scout(s), keep(0), primary, {opened: &standby}, scout(0)},
		),
	} {
		synctest.Test(t, func(t *testing.T) {
			var (
				f   pgfault.Failover
				era pgfault.Era
			)
			for i, step := range steps {
				if time.Sleep(step.after); step.opened != nil {
					era, _ = f.Opened(*step.opened, false)
				} else if got := f.Judge(standby, era); got != step.want {
					t.Fatalf("%s: step %d gave %d, want %d", name, i, got, step.want)
				}
			}
			if f.Judge(writable, era) != pgfault.Keep {
				t.Errorf("%s: a read-only transaction cost its session", name)
			}
		})
	}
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
