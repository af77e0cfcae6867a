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

// The folder testdata mirrors the module. Its files replace those of the same name,
// or are added, to reach what a package does not export.
//
//go:embed testdata
var inside embed.FS

// An Edit replaces the one occurrence of Old in File, a path from the module's root.
type Edit struct{ File, Old, New string }

// A scenario has so few loans that all would be timed, and none would take the hot path.
var timeOneLoan = Edit{"pool/internal/holds/holds.go", "loansTimed = 32", "loansTimed = 1"}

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
	shipped, err := t.importedFiles(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range shipped {
		if err := t.read(os.DirFS(t.root), name); err != nil {
			return nil, err
		}
	}
	for _, e := range append(edits, timeOneLoan) {
		if n := strings.Count(t.files[e.File], e.Old); n != 1 {
			return nil, fmt.Errorf("%s has %d occurrences of %q, not one", e.File, n, e.Old)
		}
		t.files[e.File] = strings.Replace(t.files[e.File], e.Old, e.New, 1)
	}
	added, err := fs.Sub(inside, "testdata")
	if err != nil {
		return nil, err
	}
	return t, fs.WalkDir(added, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return t.read(added, name)
	})
}

// importedFiles lists the files of every shipped package that the scenarios
// import, directly or not, so that a new package is explored without being named.
func (t *tree) importedFiles(ctx context.Context) ([]string, error) {
	const format = `{{if and .Module (eq .Module.Path "` + module + `")}}{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}`
	out, err := goCommand(ctx, filepath.Join(t.root, "fuzz"), "list", "-deps", "-tags", "explore", "-f", format, "./explore/scenarios")
	return strings.Fields(strings.ReplaceAll(out, module+"/", "")), err
}

func (t *tree) read(from fs.FS, name string) error {
	source, err := fs.ReadFile(from, name)
	t.files[name] = string(source)
	return err
}

// build compiles the scenarios in the empty folder dir, and returns the program's path.
func (t *tree) build(ctx context.Context, dir string) (string, error) {
	replace := map[string]string{}
	for name, source := range t.files {
		if unexplored[name] != "" {
			continue
		}
		source, err := rewrite(name, source)
		if err != nil {
			return "", err
		}
		if err := checkRewritten(name, source); err != nil {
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
		"build", "-buildvcs=false", "-ldflags=-w", "-tags", "explore", "-overlay", indexFile, "-o", program, "./explore/scenarios")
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
