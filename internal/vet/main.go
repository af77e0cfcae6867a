// Command vet runs the analyzers of go vet on the packages that it is given, and their
// tests. It reads dependencies from source. go vet compiles them, which takes several
// times as long for a platform that has nothing in the build cache.
//
// It is a module of its own, so that Tidemark does not depend on golang.org/x/tools.
package main

import (
	"golang.org/x/tools/go/analysis/multichecker"
	"golang.org/x/tools/go/analysis/suite/vet"
)

func main() { multichecker.Main(vet.Suite...) }
