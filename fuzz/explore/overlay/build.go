package overlay

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/tidemark-pool/tidemark"

// rewritten lists the packages whose steps are explored.
var rewritten = []string{"ring", "breaker", "wm", "pool"}

// The folder testdata mirrors the module. Its files replace those of the same name,
// or are added, to reach what a package does not export.
//
//go:embed testdata
var inside embed.FS

// An Edit replaces the one occurrence of Old in File, a path from the module's root.
type Edit struct{ File, Old, New string }

// A tree is the source that a build sees, by path from the module's root.
type tree struct {
	root  string
	files map[string]string
}

// load reads the shipped source and applies the edits. One that does not match
// exactly once is an error.
func load(ctx context.Context, edits []Edit) (*tree, error) {
	root, err := goCommand(ctx, "", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return nil, err
	}
	t := &tree{root: strings.TrimSpace(root), files: map[string]string{}}
	for _, dir := range rewritten {
		if err := t.read(os.DirFS(t.root), dir+"/*.go"); err != nil {
			return nil, err
		}
	}
	for _, e := range edits {
		if n := strings.Count(t.files[e.File], e.Old); n != 1 {
			return nil, fmt.Errorf("%s has %d occurrences of %q, not one", e.File, n, e.Old)
		}
		t.files[e.File] = strings.Replace(t.files[e.File], e.Old, e.New, 1)
	}
	added, err := fs.Sub(inside, "testdata")
	if err != nil {
		return nil, err
	}
	return t, t.read(added, "*/*.go")
}

func (t *tree) read(from fs.FS, pattern string) error {
	names, err := fs.Glob(from, pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		source, err := fs.ReadFile(from, name)
		if err != nil {
			return err
		}
		t.files[name] = string(source)
	}
	return nil
}

// build compiles the scenarios in the empty folder dir, and returns the program's path.
func (t *tree) build(ctx context.Context, dir string) (string, error) {
	replace := map[string]string{}
	for name, source := range t.files {
		source, err := rewrite(name, source)
		if err != nil {
			return "", err
		}
		stand := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		if err := os.WriteFile(stand, []byte(source), 0o600); err != nil {
			return "", err
		}
		replace[filepath.Join(t.root, name)] = stand
	}
	index, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	indexFile, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "scenarios.exe")
	if err := os.WriteFile(indexFile, index, 0o600); err != nil {
		return "", err
	}
	_, err = goCommand(ctx, filepath.Join(t.root, "fuzz"),
		"build", "-buildvcs=false", "-tags", "explore", "-overlay", indexFile, "-o", program, "./explore/scenarios")
	return program, err
}

func goCommand(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(out), nil
}
