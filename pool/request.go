package pool

import (
	"context"

	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// WithRequest returns a context whose calls, and those of all contexts derived from it, are one
// request in every pool and front end. Under overload a request that has begun is finished
// before a new one like it begins, so that no work is done for callers who then fail.
//
// Calls that share a context, derive from it by values alone, or inherit its deadline are one request
// without it. It is for programs that give each call a timeout of its own, that derive contexts
// from one without a deadline, as errgroup does, or that use contexts that never end.
func WithRequest(ctx context.Context) context.Context { return waitq.WithRequest(ctx) }
