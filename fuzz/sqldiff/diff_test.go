package sqldiff_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the first program's `seed`")
	programs   = flag.Uint64("programs", 6, "how many programs to run on each engine")
	shrinkTime = flag.Duration("shrink", 30*time.Second, "how `long` to spend on shrinking a program that fails")
)

func TestPoolsMatchThePlainDB(t *testing.T) {
	for _, e := range engines {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed; seed < *firstSeed+*programs; seed++ {
				p := generate(e, seed, nil)
				want := oracle(t, p)
				for _, sub := range e.subjects() {
					if err := compare(p, sub, want); err != nil {
						p, err = shrinkFailure(p, sub, err)
						t.Fatalf("%s differs from the plain DB: %v\n%v\nTo repeat: go test -run '%s' -seed %d -programs 1", sub.name, err, p, t.Name(), seed)
					}
				}
			}
		})
	}
}

// FuzzPoolsMatchThePlainDB leaves shrinking out, since the fuzzer allows an input ten seconds.
func FuzzPoolsMatchThePlainDB(f *testing.F) {
	for i := range engines {
		f.Add(uint8(i), uint8(i), uint64(1000+i), []byte{})
	}
	f.Fuzz(func(t *testing.T, engine, subject uint8, seed uint64, choices []byte) {
		e := engines[int(engine)%len(engines)]
		sub := e.subjects()[int(subject)%len(e.subjects())]
		p := generate(e, seed, choices)
		if err := compare(p, sub, oracle(t, p)); err != nil {
			t.Fatalf("%s differs from the plain DB: %v\n%v", sub.name, err, p)
		}
	})
}

func oracle(t *testing.T, p program) []string {
	t.Helper()
	trace, err := execute(p, plain)
	if err != nil {
		t.Fatalf("the plain DB: %v\n%v", err, p)
	}
	return trace
}

// compare runs p on the subject, and describes the first outcome that is not the wanted one.
func compare(p program, sub *subject, want []string) error {
	got, err := execute(p, sub)
	if err != nil || slices.Equal(got, want) {
		return err
	}
	i := 0
	for i < min(len(got), len(want))-1 && got[i] == want[i] {
		i++
	}
	return fmt.Errorf("outcome %d\n got: %s\nwant: %s", i, got[i], want[i])
}

// shrinkFailure returns a smaller program that fails, and how. It leaves a hang alone, since each try would take as long.
func shrinkFailure(p program, sub *subject, failure error) (program, error) {
	if errors.Is(failure, errHang) {
		return p, failure
	}
	p = shrink(p, *shrinkTime, func(smaller program) bool {
		want, err := execute(smaller, plain)
		if err != nil {
			return false
		}
		if err = compare(smaller, sub, want); err != nil {
			failure = err
		}
		return err != nil
	})
	return p, failure
}
