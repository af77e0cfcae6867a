// Package bench times Tidemark beside its rivals: run go test -bench . ./bench.
// The method and the figures are in docs/performance.md.
package bench
