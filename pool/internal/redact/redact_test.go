package redact_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

func TestMaskHidesPasswordsInAnyDialect(t *testing.T) {
	for text, want := range map[string]string{
		"db:5432":                                "db:5432",
		"host=db password='a b' user=app":        "host=db password=xxxxx user=app",
		"postgres://app:x1@part?k=z9@db/shop":    "postgres://app:xxxxx@db/shop",
		"app:a/b@tcp(db:3306)/shop":              "app:xxxxx@tcp(db:3306)/shop",
		`{"user":"app","password": "a b"}`:       `{"user":"app","password": xxxxx}`,
		"{Pass:hush Bypass:true}":                "{Pass:xxxxx Bypass:true}",
		"Authorization: Bearer hush was refused": "Authorization: Bearer xxxxx was refused",
		"Server=db;Pwd=hush":                     "Server=db;Pwd=xxxxx",
		"postgres://db/shop?sslpassword=a%20b":   "postgres://db/shop?sslpassword=xxxxx",
	} {
		if got := redact.Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCheckURLDoubtsAPasswordThatMayEndElsewhere(t *testing.T) {
	for text, doubtful := range map[string]bool{
		"postgres://app:p%40ss@a:1,[::1]:2/shop?user=a%40b":                   false,
		"postgres://app:a?b@db/shop":                                          false,
		"postgres://db/shop?user=a@b":                                         false,
		"postgres://db:5432/shop?user=svc@demo.iam":                           false,
		"postgres://app:x@db/shop?application_name=me@laptop&sslmode=disable": false,
		"postgres://db:5432/shop?user=app&password=p@ss/word":                 false,
		"postgres://db/my@shop":                                               true,
		"postgres://app/s3cret@db:5432/pay":                                   true,
		"postgres://app%3As3c/ret@db/pay":                                     true,
		"postgres://db/pay?user=app:s3cret@db":                                true,
		"postgres://[::1]:5432/shop?k=a@b":                                    false,
		"postgres://app:x1@db?user=part@db/shop":                              true,
		"postgres://app:12/part?k=z9@db?user=a@b":                             true,
		"host=db user=a@b":                                                    false,
		"postgres://IAM%3Aapp:x@db/shop":                                      false,
		"postgres://app%3ax@db/shop":                                          true,
		"postgres://app:x1@part?k=z9@db/shop":                                 true,
		"postgres://app:x1@part/more?k=z9@db/shop":                            true,
		"postgres://app:12/part?k=z9@db/shop":                                 true,
		"postgres://a@b:12?k=z9@db":                                           true,
		"mysql://app:x1@part@db/shop":                                         true,
		"postgres://app:12/part@db/shop":                                      true,
		"postgres://db/shop&password=x":                                       true,
	} {
		if err := redact.CheckURL(text); (err != nil) != doubtful {
			t.Errorf("CheckURL(%q) = %v", text, err)
		}
	}
}

func TestReplaceKeepsTheKindOfFailureButNoName(t *testing.T) {
	for want, cause := range map[string]error{
		"did not resolve":            &net.DNSError{Name: "hush"},
		syscall.ECONNREFUSED.Error(): syscall.ECONNREFUSED,
	} {
		err := redact.Replace(fmt.Errorf("dial hush: %w", cause), errors.New("reason"))
		if text := fmt.Sprintf("%v %#v", err, err); strings.Contains(text, "hush") || !strings.Contains(text, want) {
			t.Errorf("got %s, want %q and no name", text, want)
		}
		if !errors.Is(err, cause) || errors.Unwrap(err) != nil {
			t.Errorf("%v must match its cause without wrapping it", err)
		}
	}
}

func TestMaskErrorLeavesAnErrorWithoutAPasswordAsItIs(t *testing.T) {
	for _, text := range []string{
		"dial tcp 10.0.0.1:3306: Access denied for user 'app'@'10.0.0.2'",
		"cannot parse `postgres://app:xxxxx@db/shop`: invalid port",
		`parse "postgres://db:x/shop": invalid port ":x" after host`,
	} {
		if err := errors.New(text); redact.MaskError(err) != err { //nolint:errorlint // a program may assert its type
			t.Errorf("%q became %q", text, redact.MaskError(err))
		}
	}
}
