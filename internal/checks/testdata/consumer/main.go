// A user's program, which the tests build outside the checkout.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func main() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	var product int
	if err := pool.QueryRow(ctx, "SELECT $1::int * 7", 6).Scan(&product); err != nil {
		log.Fatal(err)
	}
	fmt.Println(product)
}
