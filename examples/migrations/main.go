// Migrations runs goose or golang-migrate on a pool's own connections, through
// OpenDB. Each tool holds a session lock while it works, so several instances of
// a service can start at once. It creates the tables goose_example_* or
// migrate_example_*, and prints a balance.
package main

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"

	"github.com/golang-migrate/migrate/v4"
	migratepgx "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

//go:embed goose migrate
var files embed.FS

var tools = map[string]func(context.Context, *sql.DB) error{"goose": withGoose, "migrate": withMigrate}

func main() {
	tool := flag.String("tool", "goose", "goose, or migrate for golang-migrate")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, os.Getenv("DATABASE_URL"), *tool); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, url, tool string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, as in postgres://user@localhost/scratch")
	}
	p, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer p.Close()
	return start(ctx, out, p, tool)
}

// start migrates, and then uses the pool as a service would.
func start(ctx context.Context, out io.Writer, p *pgxpool.Pool, tool string) error {
	up := tools[tool]
	if up == nil {
		return fmt.Errorf("unknown tool %q: use goose or migrate", tool)
	}
	db := p.OpenDB()
	// Closing the DB leaves the pool open.
	if err := errors.Join(up(ctx, db), db.Close()); err != nil {
		return err
	}

	var balance string
	if err := p.QueryRow(ctx, "SELECT balance::text FROM "+tool+"_example_accounts").Scan(&balance); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, "ann has", balance)
	return err
}

func withGoose(ctx context.Context, db *sql.DB) error {
	migrations, err := fs.Sub(files, "goose")
	if err != nil {
		return err
	}
	// It tries for the lock once a second, for five minutes.
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations,
		goose.WithSessionLocker(locker), goose.WithTableName("goose_example_versions"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

func withMigrate(_ context.Context, db *sql.DB) error {
	source, err := iofs.New(files, "migrate")
	if err != nil {
		return err
	}
	target, err := migratepgx.WithInstance(db, &migratepgx.Config{MigrationsTable: "migrate_example_versions"})
	if err != nil {
		return err
	}
	// The target keeps one of the pool's connections until it is closed.
	defer target.Close()
	m, err := migrate.NewWithInstance("iofs", source, "pgx5", target)
	if err != nil {
		return err
	}
	if err := m.Up(); !errors.Is(err, migrate.ErrNoChange) {
		return err
	}
	return nil
}
