package pgxpool

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// IsTransactionConflict reports whether err is a serialization failure (40001) or a deadlock
// (40P01). The server has then rolled the transaction back, and it may succeed if it is run again
// from its start. Give it to [pool.RetryConfig] as RetryIf, and pass Do a whole transaction.
func IsTransactionConflict(err error) bool {
	var pgErr *pgconn.PgError
	return errors.As(err, &pgErr) && (pgErr.Code == "40001" || pgErr.Code == "40P01")
}
