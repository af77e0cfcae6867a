// Package soak writes a ledger through two pools on a real PostgreSQL, one on
// default settings and one with everything switched on, amid random kills,
// restarts, silences, cancels, resizes, drains and resets. Part of it goes
// through Pipelined. After each round it checks that no connection was lent twice,
// no slot lost, no write lost or doubled, and that memory and goroutines are flat.
//
// It runs for a few seconds as a test, and for as long as -soak says.
package soak
