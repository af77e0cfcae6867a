package checks_test

import (
	"strings"
	"testing"
)

func TestEachPackageLinksOnlyWhatItsUsersAskFor(t *testing.T) {
	t.Parallel()
	const pgx, openTelemetry, http = "github.com/jackc/", "go.opentelemetry.io/", "net/http"
	repository := shell{t: t, dir: repositoryRoot(t)}
	for pkg, wanted := range map[string]map[string]bool{
		"./pool":           {pgx: false, openTelemetry: false, http: false},
		"./pool/sqlpool":   {pgx: false, openTelemetry: false, http: false},
		"./pool/pgxpool":   {pgx: true, openTelemetry: false, http: false},
		"./pool/otelpool":  {pgx: false, openTelemetry: true},
		"./pool/dashboard": {pgx: false, openTelemetry: false, http: true},
	} {
		linked := "\n" + repository.run("go", "list", "-deps", pkg)
		for library, want := range wanted {
			if got := strings.Contains(linked, "\n"+library); got != want {
				t.Errorf("%s links %s: %t, want %t", pkg, library, got, want)
			}
		}
	}
}
