// Package compare judges whether Tidemark is anywhere worse than the pool that it
// replaces. It runs a [Workload] through the real pgx on both pools, against a
// server in memory and in virtual time, and compares each class of caller and the
// server's side. Run it with make compare; docs/correctness.md has the rules.
package compare
