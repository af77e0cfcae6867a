package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Password is the password of every account on every server.
const Password = "throwaway-secret"

// PostgresOptions adjusts a new server. The zero value is a server with SCRAM,
// fsync and wal_init_zero off, and PostgreSQL's defaults otherwise.
type PostgresOptions struct {
	// Settings go in postgresql.conf.
	Settings map[string]string
	// TLS makes the server offer TLS as well; see [Postgres.TLSDSN].
	TLS bool
}

// Postgres is a throwaway PostgreSQL. Its Login is the superuser's, in the
// database postgres.
type Postgres struct {
	*workspace
	Login
	bin string
}

// A Shutdown is one of PostgreSQL's ways to stop.
type Shutdown syscall.Signal

const (
	// Fast ends each session with SQLSTATE 57P01 and writes a checkpoint.
	Fast = Shutdown(syscall.SIGINT)
	// Immediate is like a crash: the next start runs recovery.
	Immediate = Shutdown(syscall.SIGQUIT)
)

var forgetPGVariables = sync.OnceFunc(func() {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "PG") && !strings.HasPrefix(name, "PGX_") {
			_ = os.Unsetenv(name) // cannot fail for a name from Environ
		}
	}
})

// NewPostgres is [StartPostgres] for one test.
func NewPostgres(tb testing.TB, options PostgresOptions) *Postgres {
	tb.Helper()
	pg, err := StartPostgres(options)
	return forTest(tb, pg, err)
}

// StartPostgres creates a cluster and returns once it accepts connections.
func StartPostgres(options PostgresOptions) (*Postgres, error) {
	forgetPGVariables()
	initdb, err := initdbProgram.path()
	if err != nil {
		return nil, err
	}
	return startCluster(filepath.Dir(initdb), func(pg *Postgres) error {
		if err := pg.writeFile("password", Password); err != nil {
			return err
		}
		err := pg.run(initdb, "--pgdata=data", "--username="+pg.User, "--pwfile=password",
			"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
		if err != nil {
			return err
		}
		return pg.configure(options)
	})
}

// startCluster starts a server on the data folder that fill creates.
func startCluster(bin string, fill func(*Postgres) error) (*Postgres, error) {
	pg := &Postgres{bin: bin}
	err := newWorkspace("postgres", syscall.Signal(Immediate), func(w *workspace) error {
		pg.workspace = w
		pg.Login = Login{User: "postgres", Database: "postgres", addrs: []string{w.Addr()}, server: pg}
		if err := fill(pg); err != nil {
			return err
		}
		return pg.Start()
	})
	if err != nil {
		return nil, err
	}
	return pg, nil
}

func (pg *Postgres) configure(options PostgresOptions) error {
	var conf strings.Builder
	conf.WriteString("fsync = off\ntimezone = UTC\nlog_timezone = UTC\n")
	if options.Settings["fsync"] != "on" {
		// Filling each 16 MB log file with zeros pays only when commits wait for the disk.
		conf.WriteString("wal_init_zero = off\n")
	}
	if options.TLS {
		if err := pg.writeCertificate(); err != nil {
			return err
		}
		conf.WriteString("ssl = on\n")
	}
	for name, value := range options.Settings {
		fmt.Fprintf(&conf, "%s = %s\n", name, quoteLiteral(value))
	}
	return pg.writeFile("data/postgresql.conf", conf.String())
}

// Start starts a stopped server on the same port, and returns once it accepts
// connections.
func (pg *Postgres) Start() error {
	return pg.serve(pg.ready, filepath.Join(pg.bin, "postgres"), "-D", "data", "-h", loopback, "-p", pg.port, "-k", pg.dir)
}

// ready reads the status that pg_ctl reads. Connecting would not do: clients
// that wait for a restart may take every slot first.
func (pg *Postgres) ready() error {
	lock, err := os.ReadFile(pg.path("data/postmaster.pid"))
	if err != nil {
		return err
	}
	if !strings.HasSuffix(strings.TrimSpace(string(lock)), "\nready") {
		return fmt.Errorf("not ready: %q", lock)
	}
	return nil
}

// Stop returns once the server has exited.
func (pg *Postgres) Stop(how Shutdown) error { return pg.stop(syscall.Signal(how)) }

// Restart is Stop and then Start.
func (pg *Postgres) Restart(how Shutdown) error {
	if err := pg.Stop(how); err != nil {
		return err
	}
	return pg.Start()
}

// SocketDSN is like DSN, over the server's Unix socket.
func (pg *Postgres) SocketDSN(params ...string) string {
	return pg.Via().DSN(append([]string{"host=" + pg.dir, "port=" + pg.port}, params...)...)
}

// TLSDSN is like DSN, with sslmode=verify-full and the server's certificate.
func (pg *Postgres) TLSDSN(params ...string) string {
	return pg.DSN(append([]string{"sslmode=verify-full", "sslrootcert=" + pg.path(certificateFile)}, params...)...)
}

func quoteLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
