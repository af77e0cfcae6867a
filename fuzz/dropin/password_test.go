package dropin_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const secret = "Zq7Xk9"

var namesPool = regexp.MustCompile(`(?s)^postgres://app:.*[?&] *pool_name *=[^&]*` + strings.ToLower(secret))

// These URLs are well formed with the password's last part as a setting that often has an @.
var endsInSetting = regexp.MustCompile(`(?s)^postgres://app:.*[?&] *(user|user id|username|role|dbname|database|\w*application_name|options|krbspn|pool_name|\w*password) *=[^&]*@db(/shop)?$`)

// Each shape has the password in it, and two holes for whatever else someone typed.
var shapes = []string{
	"{1} password=" + secret + " {2}",
	"{1} password = '" + secret + " " + secret + "'{2}",
	"{1} sslpassword=" + secret + "{2}",
	"{1} PASSWORD=" + secret + "{2}",
	"postgres://app:" + secret + "{1}@db/shop{2}",
	// The first hole is inside the password, where it can make the rest look like a host or a setting.
	"postgres://app:x{1}" + secret + "{2}@db/shop",
	"postgres://app:12{1}" + secret + "{2}@db",
	"{1}postgres://app:" + secret + "@db{2}",
	"postgres://{1}?password=" + secret + "{2}",
	"postgres://db/shop?{1}&pass%77ord=" + secret + "{2}",
}

func FuzzPassword(f *testing.F) {
	for shape := range shapes {
		for _, holes := range [][2]string{
			{"", ""}, {"user=", ""}, {"host=db", "port=x"}, {"pool_name=", "'"}, {"/x", "?sslmode=x"},
			{"@x", "?pool_max_conns=x"}, {" ", "?a=b"}, {"%zz", "%zz"}, {"target_session_attrs=", " pool_typo=1"},
			{"@", "?k=z"}, {"/", "?k=z"}, {"@db?", "=z"}, {"@db?pool_", "=z"}, {"@db?user=", "&k=z"},
		} {
			f.Add(uint8(shape), holes[0], holes[1])
		}
	}
	f.Fuzz(func(t *testing.T, shape uint8, first, second string) {
		if strings.Contains(first+second, secret) {
			t.Skip()
		}
		s := strings.NewReplacer("{1}", first, "{2}", second).Replace(shapes[int(shape)%len(shapes)])
		plain := strings.ToLower(decoded(t, s))
		if namesPool.MatchString(plain) || endsInSetting.MatchString(plain) {
			t.Skip() // The URL asks for the secret as something else than the password.
		}
		for _, err := range []error{viaConfig(t, s), viaOptions(t, s)} {
			checkChain(t, s, err)
		}
	})
}

func viaConfig(t *testing.T, s string) error {
	config, err := pgxpool.ParseConfig(s)
	if err != nil {
		return err
	}
	config.ConnConfig.LookupFunc, config.ConnConfig.DialFunc = lookup, dial
	config.MinConns, config.MinIdleConns, config.AcquireTimeout, config.Logger = 0, 0, 0, quiet
	p, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		return err
	}
	return tryPool(t, p)
}

func viaOptions(t *testing.T, s string) error {
	var none int32
	p, err := pgxpool.New2(t.Context(), s, pgxpool.Options{Connection: offline, MinConns: &none, MinIdleConns: &none, Logger: quiet})
	if err != nil {
		return err
	}
	return tryPool(t, p)
}

func tryPool(t *testing.T, p *pgxpool.Pool) error {
	defer p.Close()
	if name := p.Stats().Name; strings.Contains(name, secret) {
		t.Fatalf("the pool's name is %q", name)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	return p.Ping(ctx)
}

func checkChain(t *testing.T, s string, err error) {
	if err == nil {
		return
	}
	if strings.Contains(err.Error(), secret) {
		t.Fatalf("%q gives a %T that shows the password: %v", s, err, err)
	}
	switch err := err.(type) { //nolint:errorlint // it walks the chain itself
	case interface{ Unwrap() error }:
		checkChain(t, s, err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			checkChain(t, s, inner)
		}
	}
}
