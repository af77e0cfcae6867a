package checks_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	heading    = regexp.MustCompile(`(?m)^#{1,6} +(.*?) *$`)
	// A target follows a link's or an image's text, or the label of a reference.
	linkTarget  = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksInTheManualResolve(t *testing.T) {
	t.Parallel()
	root := repositoryRoot(t)
	for _, fault := range brokenLinks(os.DirFS(root), readAll(t, root, ".md")) {
		t.Error(fault)
	}
}

func TestBrokenLinkInAPageIsCaught(t *testing.T) {
	t.Parallel()
	const target = "# Tidemark's `own`: a-b\n\n## Twice\n\n## Twice\n\n```sh\n# Comment\n```\n"
	files := fstest.MapFS{"docs/page.md": {}, "docs/target.md": {}, "examples/main.go": {}}
	for text, broken := range map[string]bool{
		"[a](target.md#tidemarks-own-a-b)":    false,
		"[a](target.md#twice-1)":              false,
		"# Here\n[a](#here)":                  false,
		"[a](../examples/)":                   false,
		"[a](/examples/main.go)":              false,
		"[a](https://example.com/gone.md)":    false,
		"`f[T](x)`\n```go\nf[T](x)\n```":      false,
		"[`a`](gone.md)":                      true,
		"![a](gone.png)":                      true,
		"[a]: gone.md":                        true,
		"[a](examples/main.go)":               true,
		"[a](../../examples/main.go)":         true,
		"[a](#twice)":                         true,
		"[a](target.md#twice-2)":              true,
		"[a](target.md#comment)":              true,
		"[a](../examples/main.go#no-heading)": true,
	} {
		faults := brokenLinks(files, map[string]string{"docs/page.md": text, "docs/target.md": target})
		if (len(faults) > 0) != broken {
			t.Errorf("%q: got %q, want broken: %t", text, faults, broken)
		}
	}
}

// brokenLinks describes each relative link in pages that leads to none of files, or to no heading of a page.
func brokenLinks(files fs.FS, pages map[string]string) (faults []string) {
	for name, page := range pages {
		prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(page, ""), "")
		for _, match := range linkTarget.FindAllStringSubmatch(prose, -1) {
			if err := followLink(files, pages, name, match[1]); err != nil {
				faults = append(faults, fmt.Sprintf("%s: the link to %s is broken: %v", name, match[1], err))
			}
		}
	}
	return faults
}

func followLink(files fs.FS, pages map[string]string, from, target string) error {
	link, err := url.Parse(target)
	if err != nil || link.IsAbs() {
		return err
	}
	file := from
	if path.IsAbs(link.Path) {
		file = path.Join(".", link.Path)
	} else if link.Path != "" {
		file = path.Join(path.Dir(from), link.Path)
	}
	if _, err := fs.Stat(files, file); err != nil {
		return err
	}
	if link.Fragment != "" && !slices.Contains(anchors(pages[file]), link.Fragment) {
		return fmt.Errorf("%s has no such heading", file)
	}
	return nil
}

// anchors returns the names that GitHub gives to a page's headings. It numbers those that repeat.
func anchors(page string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}
