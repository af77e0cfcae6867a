package pipelining

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A tenancy says how each pool serves requests whose tenant changes from one to the next.
type tenancy struct {
	via frontEnd
	// byBatch has pgx's pool send set_config and the statement in one batch. Otherwise it sets the tenant in
	// PrepareConn. It never resets that, which would cost it another round trip.
	byBatch bool
	// schemas gives each tenant a search_path as well.
	schemas bool
}

type frontEnd int

const (
	viaPool frontEnd = iota
	viaPipelined
	viaOpenDB
)

const (
	tenants, invoicesEach = 100, 100
	// The superuser would bypass row-level security. This role is built in, and does not.
	tenantRole = "role=pg_read_all_data"
	// All tenants have invoices of the same ids, so the sum is right only if exactly one's are visible. The
	// tables in the schemas have other amounts than the shared one, so it also shows which table was read.
	selectAmount = "select sum(amount) from invoices where id = $1"
	tenantSchema = `do $$ declare n int; home text; begin
		for n in -1..99 loop
			home = case n when -1 then 'public' else 't' || n end;
			execute format($f$
				create schema if not exists %1$I;
				drop table if exists %1$I.invoices;
				create table %1$I.invoices as select 't' || t as tenant, id, (1000 * t + id) * %3$s as amount
					from generate_series(0, 99) t, generate_series(0, 99) id where %2$s in (-1, t);
				alter table %1$I.invoices add primary key (tenant, id), enable row level security;
				create policy own_rows on %1$I.invoices using (tenant = current_setting('app.tenant'));
				analyze %1$I.invoices$f$, home, n, case n when -1 then 1 else -1 end);
		end loop;
	end $$`
)

var tenantNames = func() (names [tenants]string) {
	for i := range names {
		names[i] = fmt.Sprint("t", i)
	}
	return names
}()

type tenantKey struct{}

func tenantOf(ctx context.Context) string {
	name, _ := ctx.Value(tenantKey{}).(string)
	return name
}

func tenantShape(name string, callers int, t tenancy) Shape {
	return Shape{Name: name, Callers: callers, RoundTrip: ms, tenancy: &t, request: t.read}
}

func (t tenancy) read(ctx context.Context, db database, n int) error {
	tenant, id := n%tenants, n/tenants%invoicesEach
	want := 1000*tenant + id
	if t.schemas {
		want = -want
	}
	var amount int
	err := db.QueryRow(context.WithValue(ctx, tenantKey{}, tenantNames[tenant]), selectAmount, id).Scan(&amount)
	return expect(amount, want, err)
}

// setConfig returns the one statement with which pgx's pool makes the settings. Its parameters
// are the tenant, and whether they end with the transaction.
func (t tenancy) setConfig() string {
	if t.schemas {
		return "select set_config('app.tenant', $1, $2), set_config('search_path', $1, $2)"
	}
	return "select set_config('app.tenant', $1, $2)"
}

func (t tenancy) configure(theirs *upstream.Config) {
	if t.byBatch {
		return
	}
	theirs.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
		tenant := tenantOf(ctx)
		if tenant == "" { // The pool is being filled.
			return true, nil
		}
		_, err := conn.Exec(ctx, t.setConfig(), tenant, false)
		return err == nil, err
	}
}

// sides returns what the requests run on, and a function that closes it.
func (t tenancy) sides(theirs *upstream.Pool, ours *pgxpool.Pool) (_ [2]database, closeAll func()) {
	switch t.via {
	case viaOpenDB:
		a, b := stdlib.OpenDBFromPool(theirs), ours.OpenDB()
		return [2]database{sqlDB{db: a}, withLocal{sqlDB{db: b}, t}}, func() { _, _ = a.Close(), b.Close() }
	case viaPipelined:
		return [2]database{t.rival(theirs), withLocal{ours.Pipelined(), t}}, func() {}
	default:
		return [2]database{t.rival(theirs), withLocal{ours, t}}, func() {}
	}
}

func (t tenancy) rival(theirs *upstream.Pool) database {
	if t.byBatch {
		return batched{theirs, t}
	}
	return theirs
}

// The wrappers below change only QueryRow, which is all that read calls.

type withLocal struct {
	database
	tenancy tenancy
}

func (w withLocal) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	tenant := tenantOf(ctx)
	ctx = pgxpool.WithLocal(ctx, "app.tenant", tenant)
	if w.tenancy.schemas {
		ctx = pgxpool.WithLocal(ctx, "search_path", tenant)
	}
	return w.database.QueryRow(ctx, query, args...)
}

// batched relies on a batch's implicit transaction, so it sends no BEGIN or COMMIT.
type batched struct {
	database
	tenancy tenancy
}

func (w batched) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return scanFunc(func(dest ...any) error {
		var b pgx.Batch
		b.Queue(w.tenancy.setConfig(), tenantOf(ctx), true)
		b.Queue(query, args...).QueryRow(func(row pgx.Row) error { return row.Scan(dest...) })
		return w.SendBatch(ctx, &b).Close()
	})
}

type scanFunc func(dest ...any) error

func (f scanFunc) Scan(dest ...any) error { return f(dest...) }

type sqlDB struct {
	database // nil
	db       *sql.DB
}

func (w sqlDB) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return w.db.QueryRowContext(ctx, query, args...)
}
