// Package policy checks that the watermark policy keeps its bounds under any
// settings, load, timing and interference, and always comes to rest.
//
//	go test -fuzz FuzzPolicy -fuzzminimizetime 1s ./policy
package policy
