package overlay

import (
	"io"
	"strings"
	"testing"
)

func TestConcurrencyWithoutAStandInIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		`func f(c <-chan int) { <-c }`:                    "a channel operation",
		`func f() { select {} }`:                          "a channel operation",
		`var c = make(chan int)`:                          "a channel",
		`import t "time"; var c = t.NewTicker(1)`:         "t.NewTicker",
		`import "golang.org/x/sync/errgroup"`:             "errgroup",
		"\n//go:linkname pin runtime.procPin\nfunc pin()": "a link to the runtime",
	} {
		if err := checkRewritten("new.go", "package p;"+source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal of %s", source, err, want)
		}
	}
}

func TestAPackageThatIsOnlyImportedIsChecked(t *testing.T) {
	edit := Edit{File: "pool/internal/hangup/doc.go", Old: "\npackage hangup", New: "\npackage hangup; var c chan int"}
	if err := Run(t.Context(), io.Discard, []Edit{edit}); err == nil || !strings.Contains(err.Error(), "cannot rewrite a channel") {
		t.Errorf("got %v, want a refusal", err)
	}
}
