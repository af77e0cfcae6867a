package sqlpool_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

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

func TestADialErrorOfTheProgramsConnectorShowsNoPassword(t *testing.T) {
	parseError := func(text string) error {
		_, err := url.Parse(text)
		return err
	}
	for _, cause := range []error{
		errors.New("cannot reach host=db password=hush user=app"),
		errors.New("cannot reach postgres://app:hush@db/shop"),
		errors.New("cannot reach postgres://app@corp:a hush@x@db/shop"),
		errors.New("cannot reach app:hush@tcp(db:3306)/shop"),
		errors.New("cannot reach postgres://db:5432/shop?password=a@hush"),
		parseError("postgres://app:hush/more@db/shop"),
		parseError("postgres://app:%hush@db/shop"),
	} {
		bubble(t, func(t *testing.T, f *fake) {
			var log strings.Builder
			p, db := f.pool(sqlpool.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			f.on("connect", always(cause))
			var err error
			for range 100 { // until the pool logs that its dials fail
				err = db.Ping()
			}
			ok(t, p.Close())
			synctest.Wait()
			if shown := fmt.Sprint(err, log.String()); strings.Contains(shown, "hu") || !strings.Contains(log.String(), "xxxxx") || !errors.Is(err, cause) {
				t.Errorf("%q shows as %s", cause, shown)
			}
		})
	}
}
