package pool

import "github.com/tidemark-pool/tidemark/pool/internal/batch"

// The scenarios may not import package batch.
type (
	Member = batch.Member
	Batch  = batch.Batch
	Load   = batch.Load
)

var NewMember = batch.NewMember
