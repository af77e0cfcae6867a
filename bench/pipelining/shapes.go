package pipelining

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Shape is a load, and what it runs on.
type Shape struct {
	Name      string
	RoundTrip time.Duration
	// Callers each send one request after another. With a Rate, requests arrive at random instead.
	Callers int
	Rate    float64
	// TheirConns and OurConns are the sizes of pgx's pool and of Tidemark's, if they are not [Conns].
	TheirConns int
	OurConns   int
	TLS        bool
	// PgBouncer puts both pools behind one in transaction mode, with as many connections to the server.
	PgBouncer bool
	request   func(ctx context.Context, db database, n int) error
	tenancy   *tenancy // nil if the requests have no tenant
}

// Conns is the size of the pools.
const Conns = 16

const ms = time.Millisecond

// Shapes are all that the manual reports. The demo shows the first three.
var Shapes = []Shape{
	{Name: "reads, 256 callers, loopback", Callers: 256, request: read},
	{Name: "reads, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, request: read},
	{Name: "reads, 64 callers, 1 ms", Callers: 64, RoundTrip: ms, request: read},
	{Name: "reads, 256 callers, 1 ms, pgxpool on 100", Callers: 256, RoundTrip: ms, TheirConns: 100, request: read},
	{Name: "durable inserts, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, request: insert},
	{Name: "batches of 3 writes, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, request: transfer},
	{Name: "PgBouncer reads, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, PgBouncer: true, request: read},
	{Name: "1 in 10 fails, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, request: readOrFail(10)},
	{Name: "1 in 10 fails, 256 callers, loopback", Callers: 256, request: readOrFail(10)},
	{Name: "1 in 2 fails, 256 callers, loopback", Callers: 256, request: readOrFail(2)},
	{Name: "reads, one caller, loopback", Callers: 1, request: read},
	{Name: "transactions, 16 callers, 1 ms", Callers: 16, RoundTrip: ms, request: transact},
	{Name: "50 statements, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, request: readMixed},
	{Name: "1,000 rows, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, request: readMany},
	{Name: "1 MB arguments, 64 callers, 1 ms", Callers: 64, RoundTrip: ms, request: sendLarge},
	{Name: "TLS reads, 256 callers, 1 ms", Callers: 256, RoundTrip: ms, TLS: true, request: read},
	{Name: "reads, 4,000 callers, 1 ms", Callers: 4000, RoundTrip: ms, request: read},
	{Name: "open loop, 5,000/s, 1 ms", Rate: 5000, RoundTrip: ms, request: read},
	{Name: "open loop, 10,000/s, 1 ms", Rate: 10_000, RoundTrip: ms, request: read},
	{Name: "open loop, 20,000/s, 1 ms", Rate: 20_000, RoundTrip: ms, request: read},
	{Name: "open loop, 40,000/s, 1 ms", Rate: 40_000, RoundTrip: ms, request: read},
	{Name: "open loop, 80,000/s, 1 ms", Rate: 80_000, RoundTrip: ms, request: read},
	tenantShape("tenants, Pool, one caller, 1 ms", 1, tenancy{via: viaPool}),
	tenantShape("tenants, 256 callers, 1 ms", 256, tenancy{via: viaPipelined}),
	tenantShape("tenants, Pool, one caller, 1 ms, batch", 1, tenancy{via: viaPool, byBatch: true}),
	tenantShape("tenants, 256 callers, 1 ms, batch", 256, tenancy{via: viaPipelined, byBatch: true}),
	tenantShape("tenants' schemas, 256 callers, 1 ms", 256, tenancy{via: viaPipelined, schemas: true}),
	tenantShape("tenants, OpenDB, one caller, 1 ms", 1, tenancy{via: viaOpenDB}),
}

type database interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	Begin(context.Context) (pgx.Tx, error)
}

const (
	accounts = 10_000
	schema   = `drop table if exists accounts, entries, wallets;
		create table accounts as select id, 7 * id::bigint as balance from generate_series(0, 9999) id;
		alter table accounts add primary key (id);
		analyze accounts;
		create table entries (account int, amount bigint);
		create table wallets as table accounts;
		alter table wallets add primary key (id);
		analyze wallets`
	selectBalance = "select balance from accounts where id = $1"
)

func expect(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %d, want %d", got, want)
	}
	return err
}

func read(ctx context.Context, db database, n int) error {
	var balance int
	err := db.QueryRow(ctx, selectBalance, n%accounts).Scan(&balance)
	return expect(balance, 7*(n%accounts), err)
}

var mixed = func() (texts [50]string) {
	for i := range texts {
		texts[i] = fmt.Sprintf("select balance + %d from accounts where id = $1", i)
	}
	return texts
}()

func readMixed(ctx context.Context, db database, n int) error {
	var sum int
	err := db.QueryRow(ctx, mixed[n%len(mixed)], n%accounts).Scan(&sum)
	return expect(sum, 7*(n%accounts)+n%len(mixed), err)
}

func readMany(ctx context.Context, db database, n int) error {
	var id, balance int
	rows, _ := db.Query(ctx, "select id, balance from accounts where id >= $1 and id < $1 + 1000", n%(accounts-1000))
	count := 0
	_, err := pgx.ForEachRow(rows, []any{&id, &balance}, func() error {
		count++
		return expect(balance, 7*id, nil)
	})
	return expect(count, 1000, err)
}

var megabyte = make([]byte, 1<<20)

func sendLarge(ctx context.Context, db database, _ int) error {
	var length int
	err := db.QueryRow(ctx, "select length($1::bytea)", megabyte).Scan(&length)
	return expect(length, len(megabyte), err)
}

func insert(ctx context.Context, db database, n int) error {
	tag, err := db.Exec(ctx, "insert into entries values ($1, $2)", n%accounts, n)
	return expect(int(tag.RowsAffected()), 1, err)
}

// transfer updates its two wallets in the order of their keys, so that transfers do not deadlock.
func transfer(ctx context.Context, db database, n int) error {
	from := n % (accounts - 1)
	var b pgx.Batch
	b.Queue("update wallets set balance = balance - $2 where id = $1", from, 5)
	b.Queue("update wallets set balance = balance + $2 where id = $1", from+1, 5)
	b.Queue("insert into entries values ($1, $2)", from, 5)
	for _, queued := range b.QueuedQueries {
		queued.Exec(func(tag pgconn.CommandTag) error { return expect(int(tag.RowsAffected()), 1, nil) })
	}
	return db.SendBatch(ctx, &b).Close()
}

// readOrFail divides by zero in one of so many calls. All have the same text, which pgx prepares again after an error.
func readOrFail(every int) func(context.Context, database, int) error {
	return func(ctx context.Context, db database, n int) error {
		var balance int
		divisor := min(n%every, 1)
		err := db.QueryRow(ctx, "select balance / $2 from accounts where id = $1", n%accounts, divisor).Scan(&balance)
		if divisor != 0 {
			return expect(balance, 7*(n%accounts), err)
		}
		var failure *pgconn.PgError
		if !errors.As(err, &failure) || failure.Code != "22012" {
			return errors.Join(errors.New("no division by zero"), err)
		}
		return nil
	}
}

func transact(ctx context.Context, db database, n int) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return read(ctx, tx, n) })
}
