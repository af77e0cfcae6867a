package sqlpool_test

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// The pool logs the errors of its dials, which a plain DB only returns.
func TestADialErrorShowsNoPasswordThatTheDriverQuotes(t *testing.T) {
	t.Parallel()
	host, port, _ := net.SplitHostPort(testserver.NewPostgres(t, testserver.PostgresOptions{}).Addr())
	for settings, cause := range map[string]string{
		"password = hush sslmode=wrong":     "sslmode is invalid",
		"PASSWORD=hush sslmode=wrong":       "sslmode is invalid",
		`password='a\' hush' sslmode=wrong`: "sslmode is invalid",
		"password=a hush":                   "invalid keyword/value",
		"user= password=hush":               "authentication failed",
		"user=app;pwd=hush":                 "authentication failed",
	} {
		p, err := sqlpool.Open("pgx", "host="+host+" port="+port+" "+settings, sqlpool.Config{Logger: slog.New(slog.DiscardHandler)})
		ok(t, err)
		err = p.DB().Ping()
		p.Close()
		if err == nil || strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v", settings, err)
		}
		if !errors.As(err, new(*pgconn.ParseConfigError)) && !errors.As(err, new(*pgconn.ConnectError)) {
			t.Errorf("%q: the driver's error is not in the chain", settings)
		}
	}
}
