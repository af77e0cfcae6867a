package redact

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// passwordKey matches the end of a key under which a driver takes a password.
const passwordKey = `(?:password|passwd|pwd)`

var (
	passwordSetting = regexp.MustCompile(`(?i)((?:` + passwordKey + `|\bpass|secret|token)["']?\s*[=:]\s*|[=:]\s*bearer\s+)(?:'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?|(?:\\.|[^\s\\])*)`)
	passwordInURL   = regexp.MustCompile(`(?s)(:)(?:[^/]|/[^/]).*@|(://[^:]*:).*@`)
	passwordInside  = regexp.MustCompile(`(?is)` + passwordKey + `\s*=|://.*:.*@`)
	// pgx puts the settings in backquotes, and the cause after them.
	passwordQuoted = regexp.MustCompile("(?is)(" + passwordKey + "\\s*=)(?:.*(`:)|.*)")

	// The credentials end at the first @, unless a / comes before it.
	urlParts = regexp.MustCompile(`(?s)^[\w+.-]+://((?:([^@/]*)@)?([^/?]*)([^?]*)(.*))`)
	// These settings often have an @ of their own, as in user=svc@project.iam.
	settingWithAt = regexp.MustCompile(`(?is)^ *(?:(?:ssl)?password *=.*|` +
		`(?:user|user id|username|role|dbname|database|(?:fallback_)?application_name|options|krbspn|pool_name) *=[^@:]*@[^/:?]*)$`)
	hostsAndPorts = regexp.MustCompile(`^(?:(?:\[[^\]@]*\]|[^:,@\[]*)(?::\d*)?(?:,|$))*$`)
)

// Mask returns text with xxxxx in place of whatever may be a password.
func Mask(text string) string {
	text = passwordSetting.ReplaceAllString(text, "${1}xxxxx")
	return passwordInURL.ReplaceAllString(text, "${1}${2}xxxxx@")
}

// HoldsPassword says whether a value, such as a user name, has swallowed a
// password setting or a URL with a password.
func HoldsPassword(value string) bool { return passwordInside.MatchString(value) }

var errMisplaced = errors.New("the URL's host, port, database or settings are invalid, or may have part of the password in them: " +
	"percent-encode any @, / or ? in the user name, the password and the settings, but not the : before the password, " +
	"and begin the settings with /?")

// CheckURL returns an error if a driver may read part of a URL's password as
// something that its errors show, such as the host. The error quotes nothing.
// Text that is not a URL passes.
func CheckURL(text string) error {
	parts := urlParts.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	afterScheme, credentials, hosts, path, query := parts[1], parts[2], parts[3], parts[4], parts[5]
	user, _, hasPassword := strings.Cut(credentials, ":")
	encodedWhole := !hasPassword && strings.Contains(strings.ToUpper(user), "%3A")
	switch {
	case encodedWhole, HoldsPassword(user), HoldsPassword(hosts + path), !hostsAndPorts.MatchString(hosts):
		return errMisplaced
	case strings.Contains(path, "@"), passwordMayEndIn(strings.TrimSuffix(afterScheme, path+query), path, query):
		return errMisplaced
	}
	return nil
}

// passwordMayEndIn says whether the path or the query has an @ that may have been meant to end a password,
// which would begin at the URL's first colon. The head has the credentials and the hosts.
func passwordMayEndIn(head, path, query string) bool {
	if strings.HasPrefix(head, "[") && !strings.Contains(head, "@") { // The colons of an IPv6 address begin none.
		head = ""
	}
	settings := strings.Split(strings.TrimPrefix(query, "?"), "&")
	rest := path + "?" + strings.Join(slices.DeleteFunc(settings, settingWithAt.MatchString), "&")
	lastAt := strings.LastIndex(rest, "@")
	return lastAt >= 0 && strings.Contains(head+rest[:lastAt], ":")
}

// MaskError returns err, or if its text quotes a password in a setting or an address, an error
// that wraps it and hides that. It hides the settings that follow too: a driver that has misread
// them, or has masked them by itself, may have ended the password too early.
func MaskError(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if masked := maskCredentials(passwordQuoted.ReplaceAllString(text, "${1}xxxxx${2}")); masked != text {
		return maskedError{masked, err}
	}
	return err
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }

// Replace returns an error to use in place of err, whose text may show a
// password. Its text is that of reason, after the kind of network failure, if
// any. It matches what err matches under [errors.Is], but does not wrap err.
func Replace(err, reason error) error {
	var (
		errno  syscall.Errno
		lookup *net.DNSError
		kind   string
	)
	switch {
	case errors.As(err, &lookup):
		kind = "the host's name did not resolve; "
	case errors.As(err, &errno):
		kind = errno.Error() + "; "
	case errors.Is(err, context.DeadlineExceeded):
		kind = "timed out; "
	}
	// A function keeps err from formats such as %#v, which print fields.
	return &replacement{kind + reason.Error(), func(target error) bool { return errors.Is(err, target) }}
}

type replacement struct {
	text    string
	matches func(target error) bool
}

func (r *replacement) Error() string        { return r.text }
func (r *replacement) Is(target error) bool { return r.matches(target) }
