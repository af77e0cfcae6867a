package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	ourModule    = "github.com/tidemark-pool/tidemark"
	dropIn       = ourModule + "/pool/pgxpool"
	pgxModule    = "github.com/jackc/pgx/v5"
	upstreamPool = pgxModule + "/pgxpool"
	suiteModule  = "compat"
)

// A suite is the tests of one of pgx's packages, and how to aim them at ours.
type suite struct {
	name, tested string
	// globs name its files within pgx.
	globs []string
	// rewrites are pairs of old and new text. Each must occur, or the tests might miss our package unnoticed.
	rewrites []string
	// support is a file of ours that the rewritten tests call.
	support string
	// cannotPass gives the reason for each test that must fail.
	cannotPass map[string]string
}

var pgxpoolSuite = suite{
	name:     "pgxpool",
	tested:   "the drop-in",
	globs:    []string{"pgxpool/*_test.go"},
	rewrites: []string{strconv.Quote(upstreamPool), strconv.Quote(dropIn)},
}

// unchanged returns the suite as pgx runs it.
func (s suite) unchanged() suite { return suite{name: s.name, tested: "pgx itself", globs: s.globs} }

// build makes a module of the suite in dir, and returns the path of its test binary.
func (s suite) build(ctx context.Context, dir string) (string, error) {
	root, err := os.Getwd()
	if err != nil {
		return "", err
	}
	pgx, err := output(ctx, root, "go", "list", "-f", "{{.Dir}}", pgxModule)
	if err != nil {
		return "", err
	}
	files := map[string]string{}
	// go.mod and go.sum pin the tests' own dependencies.
	for to, globs := range map[string][]string{".": append([]string{"go.*"}, s.globs...), "pgmock": {"internal/pgmock/*.go"}} {
		for _, glob := range globs {
			if err := readFiles(files, filepath.Join(pgx, glob), to); err != nil {
				return "", err
			}
		}
	}
	mock := []string{strconv.Quote(pgxModule + "/internal/pgmock"), strconv.Quote(suiteModule + "/pgmock")}
	if err := rewrite(files, append(mock, s.rewrites...)); err != nil {
		return "", err
	}
	if s.support != "" {
		files["tidemark_test.go"] = s.support
	}
	if err := writeFiles(dir, files); err != nil {
		return "", err
	}
	_, err = output(ctx, dir, "go", "mod", "edit", "-module="+suiteModule,
		"-require="+ourModule+"@v0.0.0", "-replace="+ourModule+"="+root)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "suite.test")
	_, err = output(ctx, dir, "go", "test", "-mod=mod", "-race", "-vet=off", "-c", "-o", binary, ".")
	return binary, err
}

// readFiles adds the files that match glob to files, under the folder to.
func readFiles(files map[string]string, glob, to string) error {
	paths, err := filepath.Glob(glob)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return fmt.Errorf("nothing matches %s", glob)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files[filepath.Join(to, filepath.Base(path))] = string(text)
	}
	return nil
}

func rewrite(files map[string]string, pairs []string) error {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		found := false
		for name, text := range files {
			found = found || strings.Contains(text, pairs[0])
			files[name] = strings.ReplaceAll(text, pairs[0], pairs[1])
		}
		if !found {
			return fmt.Errorf("pgx's tests do not contain %s", pairs[0])
		}
	}
	return nil
}

func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
