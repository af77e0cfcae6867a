// Package soak writes a ledger through two pools on a real PostgreSQL, one on
// default settings and one with everything switched on, amid random kills,
// restarts, silences, cancels, resizes, drains, resets, locks and losses of its
// synchronous standby. Part of it goes through Pipelined, some in batches. After each
// round it checks that no connection was lent twice, no slot lost, no write lost or
// doubled, no batch made in part, and that memory and goroutines are flat. While the
// standby is cut off, it checks that the standby has every acknowledged write.
//
// It runs for a few seconds as a test, and for as long as -soak says.
package soak
