package pgxpool_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func ExamplePool_Pipelined() {
	ctx := context.Background()
	p, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	q := p.Pipelined() // It has the methods that sqlc and scany ask for.
	var total int
	err = q.QueryRow(ctx, "select $1::int + $2::int", 40, 2).Scan(&total)
	fmt.Println(total, err)
	// Output: 42 <nil>
}
