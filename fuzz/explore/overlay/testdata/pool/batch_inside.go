package pool

import "github.com/tidemark-pool/tidemark/pool/internal/batch"

// The scenarios may not import package batch.
type (
	Member = batch.Member
	Load   = batch.Load
)

var NewMember, ErrTaken = batch.NewMember, batch.ErrTaken
