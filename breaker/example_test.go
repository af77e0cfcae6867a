package breaker_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
)

func Example() {
	b, err := breaker.New(breaker.Config{Failures: 2, Window: 10 * time.Millisecond, OpenFor: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		ticket, ok := b.Allow()
		if !ok {
			fmt.Println("refused: the breaker is", b.State())
			continue
		}
		time.Sleep(20 * time.Millisecond) // a call that times out
		fmt.Println("failed")
		b.Report(ticket, breaker.Failure)
	}
	// Output:
	// failed
	// failed
	// refused: the breaker is open
}

func ExampleBreaker_Set() {
	b, err := breaker.New(breaker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.Set(breaker.Open))
	fmt.Println(b.Set(breaker.Closed))
	// Output:
	// <nil>
	// breaker: cannot go from open to closed
}
