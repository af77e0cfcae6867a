package testserver

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const postgresBinVariable = "TIDEMARK_PG_BIN"

// A program is an executable, with the Debian package that has it.
type program struct {
	name, debianPackage string
}

var (
	initdbProgram    = program{"initdb", "postgresql"}
	pgBouncerProgram = program{"pgbouncer", "pgbouncer"}
	mariaDBProgram   = program{"mariadbd", "mariadb-server"}
	redisProgram     = program{"redis-server", "redis-server"}
	promtoolProgram  = program{"promtool", "prometheus"}
	chromiumProgram  = program{"chromium", "chromium"}
)

// foldersOffPath are where packages put servers out of an ordinary user's PATH.
var foldersOffPath = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/sbin",
}

//go:embed install.sh
var installScript string

// Promtool returns the path of Prometheus's promtool.
func Promtool() (string, error) { return promtoolProgram.path() }

// Chromium returns the path of a browser, for the dashboard's page.
func Chromium() (string, error) { return chromiumProgram.path() }

// InstallAll installs whichever of this package's programs are missing. go test
// holds back a test's output, so calling this first lets the user watch.
func InstallAll() error {
	return installMissing(initdbProgram, pgBouncerProgram, mariaDBProgram, redisProgram, promtoolProgram, chromiumProgram)
}

// path finds the program, installing it first if need be.
func (p program) path() (string, error) {
	if err := installMissing(p); err != nil {
		return "", err
	}
	path, err := p.find()
	if err != nil {
		return "", fmt.Errorf("testserver: %w", err)
	}
	// Its sibling programs are beside the real file, not beside a link to it.
	if p == initdbProgram {
		return filepath.EvalSymlinks(path)
	}
	return path, nil
}

// chosenFolder is the folder in which the user told us to find p, if any.
func (p program) chosenFolder() string {
	if p != initdbProgram {
		return ""
	}
	return os.Getenv(postgresBinVariable)
}

func (p program) find() (string, error) {
	if folder := p.chosenFolder(); folder != "" {
		path, err := filepath.Abs(filepath.Join(folder, p.name))
		if err == nil {
			_, err = exec.LookPath(path)
		}
		if err != nil {
			return "", fmt.Errorf("%s must name PostgreSQL's bin folder: %w", postgresBinVariable, err)
		}
		return path, nil
	}
	for _, folder := range foldersOffPath {
		// Glob fails only on a malformed pattern.
		if versions, _ := filepath.Glob(filepath.Join(folder, p.name)); len(versions) > 0 {
			return slices.Max(versions), nil
		}
	}
	return exec.LookPath(p.name)
}

func installMissing(programs ...program) error {
	var packages []string
	for _, p := range programs {
		if _, err := p.find(); err != nil && p.chosenFolder() == "" {
			packages = append(packages, p.debianPackage)
		}
	}
	if len(packages) == 0 {
		return nil
	}
	list := strings.Join(packages, " ")
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("testserver: this system has no apt-get; install these with its package manager: %s", list)
	}
	fmt.Fprintf(os.Stderr, "Installing from the system's packages (their services will be neither started nor enabled): %s\n", list)
	args := []string{"sh", "-c", installScript, "install", list}
	if os.Geteuid() != 0 {
		args = slices.Insert(args, 0, "sudo")
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("testserver: could not install %s; run `apt-get install %[1]s` as root: %w", list, err)
	}
	return nil
}
