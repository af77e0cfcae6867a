package checks_test

import (
	"strings"
	"testing"
)

func TestEachPackageLinksOnlyWhatItsUsersAskFor(t *testing.T) {
	t.Parallel()
	const pgx, openTelemetry = "github.com/jackc/", "go.opentelemetry.io/"
	repository := shell{t: t, dir: repositoryRoot(t)}
	for pkg, wanted := range map[string]map[string]bool{
		"./pool":          {pgx: false, openTelemetry: false},
		"./pool/sqlpool":  {pgx: false, openTelemetry: false},
		"./pool/pgxpool":  {pgx: true, openTelemetry: false},
		"./pool/otelpool": {pgx: false, openTelemetry: true},
	} {
		linked := "\n" + repository.run("go", "list", "-deps", pkg)
		for library, want := range wanted {
			if got := strings.Contains(linked, "\n"+library); got != want {
				t.Errorf("%s links %s: %t, want %t", pkg, library, got, want)
			}
		}
	}
}
