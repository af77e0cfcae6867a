package subject

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A Watermarked pool also shows its watermarks and breaker. DropIn's pools are.
type Watermarked interface {
	Watermarks() wm.PoolWatermarker
}

type pgxConn interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Release()
}

type pgxStat interface {
	AcquiredConns() int32
	IdleConns() int32
	MaxConns() int32
	EmptyAcquireCount() int64
}

// pgxAPI drives both pools with the same code, as a program that changed its import would.
type pgxAPI[C pgxConn, S pgxStat] struct {
	acquire  func(context.Context) (C, error)
	stat     func() S
	shutdown func(context.Context) error
	opened   *opened
}

func (p pgxAPI[C, S]) Exec(ctx context.Context, statement string, acquired func()) error {
	conn, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	acquired()
	_, err = conn.Exec(ctx, statement)
	return err
}

func (p pgxAPI[C, S]) Hold(ctx context.Context, statement string) (func(), error) {
	conn, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, statement); err != nil {
		conn.Release()
		return nil, err
	}
	return conn.Release, nil
}

func (p pgxAPI[C, S]) Counts() Counts {
	s := p.stat()
	active := int(s.AcquiredConns())
	return Counts{
		Active: active, Open: active + int(s.IdleConns()), Limit: int(s.MaxConns()),
		Opened: int(p.opened.Load()), FoundEmpty: int(s.EmptyAcquireCount()),
	}
}

func (p pgxAPI[C, S]) Shutdown(ctx context.Context) error { return p.shutdown(ctx) }

func (s Settings) sharedKeys() string {
	keys := fmt.Sprintf("pool_max_conns=%d", s.MaxConns)
	if s.Lifetime > 0 {
		keys += fmt.Sprintf(" pool_max_conn_lifetime=%v", s.Lifetime)
	}
	return keys
}

// OwnKeys returns Tidemark's own settings as the keys of a connection string, each after a space.
func (s Settings) OwnKeys() (keys string) {
	for _, key := range []struct {
		set  bool
		text string
	}{
		{s.AcquireTimeout > 0, "pool_acquire_timeout=" + s.AcquireTimeout.String()},
		{s.Heartbeat > 0, "pool_heartbeat=" + s.Heartbeat.String()},
		{s.Watermarks, "pool_watermarks=on"},
		{s.Breaker, "pool_breaker=on"},
		{s.KeepOnCancel, "pool_keep_on_cancel=on"},
	} {
		if key.set {
			keys += " " + key.text
		}
	}
	return keys
}

func openPgxpool(server *pgx.ConnConfig, settings Settings) (Pool, error) {
	cfg, err := upstream.ParseConfig(settings.sharedKeys())
	if err != nil {
		return nil, err
	}
	counter := new(opened)
	cfg.ConnConfig, cfg.AfterConnect = server, counter.count
	p, err := upstream.NewWithConfig(context.Background(), cfg)
	if err != nil {
		return nil, err
	}
	shutdown := func(context.Context) error {
		p.Close()
		return nil
	}
	return pgxAPI[*upstream.Conn, *upstream.Stat]{p.Acquire, p.Stat, shutdown, counter}, nil
}

type dropIn struct {
	pgxAPI[*pgxpool.Conn, *pgxpool.Stat]
	pool *pgxpool.Pool
}

func (d dropIn) Watermarks() wm.PoolWatermarker { return d.pool }

func openDropIn(server *pgx.ConnConfig, settings Settings) (Pool, error) {
	cfg, err := pgxpool.ParseConfig(settings.sharedKeys() + settings.OwnKeys())
	if err != nil {
		return nil, err
	}
	counter := new(opened)
	cfg.ConnConfig, cfg.AfterConnect = server, counter.count
	p, err := pgxpool.NewWithConfig(context.Background(), cfg)
	if err != nil {
		return nil, err
	}
	return dropIn{pgxAPI[*pgxpool.Conn, *pgxpool.Stat]{p.Acquire, p.Stat, p.Shutdown, counter}, p}, nil
}
