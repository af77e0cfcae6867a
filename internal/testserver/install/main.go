// Command install installs the servers that the tests need and that this
// machine lacks.
package main

import (
	"log"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func main() {
	log.SetFlags(0)
	if err := testserver.InstallAll(); err != nil {
		log.Fatal(err)
	}
}
