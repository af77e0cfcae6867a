// Package pgxpool replaces github.com/jackc/pgx/v5/pgxpool with Tidemark's pool. It
// has that package's whole API and defaults, so most programs change only the import path.
//
//	p, err := pgxpool.New(ctx, "postgres://app@db.example/shop?pool_max_conns=20")
//
// A [Pool] can also be measured and steered: it implements [pool.Managed]. The
// watermark controller and the circuit breaker are off until [Config] or the
// connection string switches them on. [Pool.Pipelined] lets statements share a
// round trip, and [Pool.OpenDB] serves database/sql. [WithLocal] and [NewGroup]
// serve many tenants. docs/settings.md lists the settings, and docs/migration.md the differences from pgx's pool.
package pgxpool
