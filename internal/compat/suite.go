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

// buildSuite makes a module in dir of upstream's tests, importing tested in
// place of upstream's pool, and returns the path of their binary.
func buildSuite(ctx context.Context, dir, tested string) (string, error) {
	root, err := os.Getwd()
	if err != nil {
		return "", err
	}
	pgx, err := output(ctx, root, "go", "list", "-f", "{{.Dir}}", pgxModule)
	if err != nil {
		return "", err
	}
	rewrite := strings.NewReplacer(
		strconv.Quote(upstreamPool), strconv.Quote(tested),
		strconv.Quote(pgxModule+"/internal/pgmock"), strconv.Quote(suiteModule+"/pgmock"),
	)
	for glob, to := range map[string]string{
		"pgxpool/*_test.go":    dir,
		"internal/pgmock/*.go": filepath.Join(dir, "pgmock"),
		"go.*":                 dir, // pins the tests' own dependencies
	} {
		if err := copyFiles(filepath.Join(pgx, glob), to, rewrite); err != nil {
			return "", err
		}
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

func copyFiles(glob, to string, rewrite *strings.Replacer) error {
	files, err := filepath.Glob(glob)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("nothing matches %s", glob)
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, filepath.Base(file)), []byte(rewrite.Replace(string(text))), 0o600); err != nil {
			return err
		}
	}
	return nil
}
