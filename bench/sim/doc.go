// Package sim drives the real pool and its controller in virtual time, beside a
// pool of fixed size and upstream pgxpool, which grows on demand. Virtual time
// comes from testing/synctest, so the simulator is run by tests.
//
// The tests assert the controller's promises on a few small traces. This prints
// the comparison over many seeds, sizes and time scales:
//
//	go test ./bench/sim -run Table -v -seeds 10 -timeout 60m
//
// The policy was tuned on seeds under 2000. The table starts there, or at -first.
package sim
