package pgxpool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/topology"
)

// A Reader runs read-only statements on a [Cluster]'s replicas, or on its primary if none is fresh enough. The server that
// runs a statement checks that itself, in the same round trip. If the bound cannot be proved, the call fails.
//
// A read that a replica fails before any row has reached the caller is tried once on another host. Statements are
// as under [WithLocal], which works here too. All methods are safe for concurrent use.
type Reader struct {
	cluster   *Cluster
	maxLag    time.Duration
	pipelined bool
}

// Pipelined returns a reader with the same bound whose statements share round trips, as those of [Pipelined] do.
func (r *Reader) Pipelined() *Reader { return &Reader{r.cluster, r.maxLag, true} }

// Exec is [Pool.Exec].
func (r *Reader) Exec(ctx context.Context, sql string, arguments ...any) (tag pgconn.CommandTag, err error) {
	err = r.do(ctx, false, func(ctx context.Context, p *Pool) (err error) {
		tag, err = r.runnerOf(p).Exec(ctx, sql, arguments...)
		return err
	})
	return tag, err
}

// Query is [Pool.Query], but returns only once the first row, or the error in its place, has come.
func (r *Reader) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	var rows begunRows
	err := r.do(ctx, false, func(ctx context.Context, p *Pool) error {
		rows.Rows, _ = r.runnerOf(p).Query(ctx, sql, args...) // The rows repeat the error.
		return rows.begin()
	})
	if err != nil {
		return failedRows{err: err}, err
	}
	return &rows, nil
}

// QueryRow is [Pool.QueryRow].
func (r *Reader) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := r.Query(ctx, sql, args...) // The rows repeat the error.
	return pipeline.FirstRow(rows)
}

// SendBatch is [Pool.SendBatch]. The whole batch runs on one host.
func (r *Reader) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	var results pgx.BatchResults
	err := r.do(ctx, false, func(ctx context.Context, p *Pool) error {
		results = r.runnerOf(p).SendBatch(ctx, b)
		return discardIfHostFailed(results)
	})
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return results
}

// CopyFrom always fails, since a reader never writes. It is there for the interface that sqlc generates.
func (r *Reader) CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error) {
	return 0, errors.New("pgxpool: a cluster's reader cannot write: use Primary")
}

// Begin is BeginTx with the server's default options.
func (r *Reader) Begin(ctx context.Context) (pgx.Tx, error) { return r.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx starts a read-only transaction that meets the bound as of this call. Nothing in it is tried
// again. A serializable one goes to the primary, since a replica cannot run it.
func (r *Reader) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (tx pgx.Tx, err error) {
	txOptions.AccessMode = pgx.ReadOnly
	err = r.do(ctx, txOptions.IsoLevel == pgx.Serializable, func(ctx context.Context, p *Pool) (err error) {
		tx, err = p.BeginTx(ctx, txOptions)
		return err
	})
	return tx, err
}

func (r *Reader) runnerOf(p *Pool) runner {
	if r.pipelined {
		return p.Pipelined()
	}
	return p
}

// do calls try for one host after another, until one has run the read or the error is the caller's to see.
func (r *Reader) do(ctx context.Context, primaryOnly bool, try func(context.Context, *Pool) error) error {
	c := r.cluster
	read := topology.Read{Called: time.Now(), MaxLag: r.maxLag, PrimaryOnly: primaryOnly}
	for repeated, rechecked := false, false; ; {
		route, err := c.topology.Route(ctx, &read)
		if err != nil {
			return translateError(err)
		}
		p := c.primary
		if route.Host != topology.OnPrimary {
			p = c.hosts[route.Host].reads
		}
		err = try(local.ForReader(ctx, route.Check), p)
		unfit := topology.IsUnfit(err)
		mayHaveRun := !unfit && !pgconn.SafeToRetry(err)
		switch {
		case !isHostsFault(err):
			if mayHaveRun {
				route.Ran()
			}
			return err
		case ctx.Err() != nil && !unfit, mayHaveRun && repeated: // A check's error is never the caller's to see.
			return err
		case p != c.primary:
			repeated = repeated || mayHaveRun
		case !unfit:
			return err
		case rechecked:
			return fmt.Errorf("%w: the pool's connection leads to another server than the polls do", ErrNoPrimary)
		default: // The primary has restarted or been replaced. The next try waits for a poll.
			rechecked = true
		}
		c.topology.Failed(&read, route, unfit)
	}
}

// isHostsFault reports whether another host might run a read that has failed with err. A full pool is
// no such fault: the reads of an overloaded replica must not spill over to the primary.
func isHostsFault(err error) bool {
	switch {
	case err == nil:
		return false
	case errors.As(err, new(*pool.Error)):
		return !errors.Is(err, pool.ErrTimeout) && !errors.Is(err, pool.ErrQueueFull) && !errors.Is(err, pool.ErrClosed)
	}
	isLost := pgfault.Broken(err) || errors.Is(err, pgconn.ErrConnClosed)
	return isLost || topology.IsUnfit(err) || IsTransactionConflict(err) // A conflict with recovery has those codes.
}
