package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidemark-pool/tidemark/fuzz/explore/overlay"
)

// A test that fails in any other way has not caught the fault.
var brokenPromise = regexp.MustCompile(`(?s)--- FAIL: (\w+).*?(stale read|a reader wrote)`)

// runOnServers is overlay.Run for the tests of package freshness that match a pattern.
func runOnServers(ctx context.Context, output io.Writer, edits []overlay.Edit, pattern string) error {
	const module = "github.com/tidemark-pool/tidemark"
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tidemark-mutant-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // a leftover temporary folder is no failure
	index, err := writeOverlay(dir, strings.TrimSpace(string(root)), edits)
	if err != nil {
		return err
	}
	text, err := exec.CommandContext(ctx, "go", "test", "-vet=off", "-count=1", "-overlay", index, "-run", pattern, module+"/fuzz/freshness").CombinedOutput()
	if found := brokenPromise.FindSubmatch(text); found != nil {
		fmt.Fprintf(output, "FAIL %s: %s\n", found[1], found[2])
		err = overlay.ErrViolation
	}
	fmt.Fprintf(output, "%s", text)
	return err
}

// writeOverlay puts edited copies of files in dir, and returns the path of their index.
func writeOverlay(dir, root string, edits []overlay.Edit) (string, error) {
	copies := map[string]string{}
	for i, e := range edits {
		original := filepath.Join(root, e.File)
		latest, isEdited := copies[original]
		if !isEdited {
			latest = original
		}
		source, err := os.ReadFile(latest)
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), e.Old); n != 1 {
			return "", fmt.Errorf("%s has %d occurrences of %q, not one", e.File, n, e.Old)
		}
		copies[original] = filepath.Join(dir, strconv.Itoa(i)+".go")
		if err := os.WriteFile(copies[original], []byte(strings.Replace(string(source), e.Old, e.New, 1)), 0o600); err != nil {
			return "", err
		}
	}
	index, err := json.Marshal(struct{ Replace map[string]string }{copies})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, index, 0o600)
}
