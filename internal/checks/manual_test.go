package checks_test

import (
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var goFence = regexp.MustCompile("(?ms)^[ \t]*```go(?:lang)?\\b[^\n]*\n(.*?)^[ \t]*```")

func TestGoInTheManualCompilesOrIsAnExcerpt(t *testing.T) {
	t.Parallel()
	root := repositoryRoot(t)
	pages := readAll(t, root, ".md")
	if _, ok := pages["README.md"]; !ok {
		t.Fatal("there is no README.md")
	}
	for _, fault := range faultsInGoBlocks(t, root, pages) {
		t.Error(fault)
	}
}

func TestWrongGoInAPageIsCaught(t *testing.T) {
	t.Parallel()
	fence := func(code string) string { return "Text.\n\n```go\n" + code + "\n```\n" }
	faults := faultsInGoBlocks(t, repositoryRoot(t), map[string]string{
		"file":     fence("package main\n\nimport \"" + module + "/wm\"\n\nfunc main() { _ = wm.ErrPoolClosed }"),
		"excerpt":  fence("root, err := filepath.Abs(\"../..\")\ncheck(t, err)"),
		"broken":   fence("package main\n\nimport \"" + module + "/wm\"\n\nfunc main() { _ = wm.NoSuchName }"),
		"invented": fence("root, err := filepath.Abs(\"../..\")\nreturn root"),
	})
	slices.Sort(faults)
	if len(faults) != 2 || !strings.HasPrefix(faults[0], "broken:4:") || !strings.HasPrefix(faults[1], "invented:4:") {
		t.Errorf("got %q, want faults in broken and invented only", faults)
	}
}

// faultsInGoBlocks describes each Go block that is neither whole lines of a Go
// file in the repository, indentation aside, nor a file that compiles.
func faultsInGoBlocks(t *testing.T, root string, pages map[string]string) (faults []string) {
	var sources []string
	for _, source := range readAll(t, root, ".go") {
		sources = append(sources, unindented(source))
	}
	for name, page := range pages {
		for _, at := range goFence.FindAllStringSubmatchIndex(page, -1) {
			code, line := page[at[2]:at[3]], 1+strings.Count(page[:at[2]], "\n")
			excerpt := unindented(code)
			if slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
				continue
			}
			if err := compile(t, root, code); err != nil {
				faults = append(faults, fmt.Sprintf("%s:%d: not an excerpt of a Go file here, and %v", name, line, err))
			}
		}
	}
	return faults
}

// unindented puts a line break round each trimmed line, so that only whole
// lines match.
func unindented(code string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.TrimSpace(code)) {
		text.WriteString("\n" + strings.TrimSpace(line))
	}
	return text.String() + "\n"
}

// compile builds code as a package of the root module, without writing there.
func compile(t *testing.T, root, code string) error {
	if _, err := parser.ParseFile(token.NewFileSet(), "", code, parser.PackageClauseOnly); err != nil {
		return fmt.Errorf("not a whole file: %w", err)
	}
	dir := t.TempDir()
	block, overlayFile := filepath.Join(dir, "block.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(root, "manual", "block.go"): block}})
	check(t, err)
	writeFile(t, block, code)
	writeFile(t, overlayFile, string(overlay))
	// With -export, go list compiles the package and does not link it.
	if output, err := (shell{t: t, dir: root}).try("go", "list", "-export", "-overlay", overlayFile, "./manual"); err != nil {
		return fmt.Errorf("does not compile: %w\n%s", err, output)
	}
	return nil
}

// readAll returns the text of each file with the extension, by its path from root.
func readAll(t *testing.T, root, extension string) map[string]string {
	t.Helper()
	tree, files := os.DirFS(root), map[string]string{}
	check(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == ".git" || path == "out"):
			return fs.SkipDir
		case filepath.Ext(path) == extension:
			var text []byte
			text, err = fs.ReadFile(tree, path)
			files[path] = string(text)
		}
		return err
	}))
	return files
}
