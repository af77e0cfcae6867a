package load_test

import (
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

func ExampleEven() {
	fmt.Println(load.Even(load.Steady(2, time.Second), load.Phase{From: 0, To: 8, Lasts: time.Second})[:4])
	// Output: [0s 500ms 1s 1.5s]
}
