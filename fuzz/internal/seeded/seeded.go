// Package seeded gives a differential test its scripts, and the flags that ask for more of them.
package seeded

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"
)

// A script takes so long that the fuzzer's small changes get through few. New seeds vary more.
var (
	scripts   = flag.Int("scripts", 0, "how many seeded scripts to play, if not the usual few")
	firstSeed = flag.Int("seed", 0, "the seed of the first script")
)

// Script returns the same bytes for the same seed.
func Script(seed int) []byte {
	random, script := rand.New(rand.NewPCG(uint64(seed), 0)), make([]byte, 300)
	for i := range script {
		script[i] = byte(random.Uint32())
	}
	return script
}

// Run has a subtest for each seed: the usual number of them, unless the flags say otherwise.
func Run(t *testing.T, usual int, play func(t *testing.T, seed int)) {
	for i := range cmp.Or(*scripts, usual) {
		seed := *firstSeed + i
		t.Run(strconv.Itoa(seed), func(t *testing.T) { play(t, seed) })
	}
}
