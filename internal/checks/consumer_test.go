package checks_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestAProgramOutsideTheCheckoutRunsAQuery(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	scratch := t.TempDir()
	repository := shell{t: t, dir: repositoryRoot(t)}
	repository.run("go", "mod", "download")

	// The user's git settings and module cache stay untouched, and nothing
	// leaves the machine: other modules come from that cache.
	environment := []string{
		"GIT_CONFIG_GLOBAL=" + filepath.Join(scratch, "gitconfig"),
		"GIT_ALLOW_PROTOCOL=file",
		"GOMODCACHE=" + filepath.Join(scratch, "modules"),
		"GOPROXY=file://" + repository.run("go", "env", "GOMODCACHE") + "/cache/download",
		"GOSUMDB=off",
		// With other compiler flags than the caller's, the standard library would be compiled again.
		"GOFLAGS=" + repository.run("go", "env", "GOFLAGS") + " -modcacherw -mod=mod -buildvcs=false",
		"GOTOOLCHAIN=local",
		"DATABASE_URL=" + pg.DSN(),
	}
	url := publish(t, filepath.Join(scratch, "tidemark.git"), environment)

	for name, depend := range map[string]func(program shell){
		"with go get from a git URL": func(program shell) {
			program.run("git", "config", "--global", "url."+url+".insteadOf", "https://"+module)
			program.run("env", "GOPRIVATE="+module, "go", "get", module+"@main")
		},
		"with a clone and a replace directive": func(program shell) {
			program.run("git", "clone", url, "../tidemark")
			program.run("go", "mod", "edit", "-replace", module+"=../tidemark")
			program.run("go", "get", module+"@v0.0.0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			program := shell{t, filepath.Join(t.TempDir(), "app"), environment}
			check(t, os.CopyFS(program.dir, os.DirFS("testdata/consumer")))
			program.run("go", "mod", "init", "example.com/app")
			depend(program)
			program.run("go", "build")
			if got := program.run("./app"); got != "42" {
				t.Errorf("the program printed %q, want 42", got)
			}
		})
	}
}

// publish commits the working tree to a new repository in dir, and returns its URL.
func publish(t *testing.T, dir string, environment []string) string {
	shell{t, filepath.Dir(dir), environment}.run("git", "init", "--bare", "--initial-branch=main", dir)
	root := repositoryRoot(t)
	snapshot := shell{t, root, append([]string{
		"GIT_DIR=" + dir, "GIT_WORK_TREE=" + root, "GIT_INDEX_FILE=" + filepath.Join(dir, "index"),
	}, environment...)}
	snapshot.run("git", "add", ".")
	snapshot.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Snapshot")
	return "file://" + dir
}
