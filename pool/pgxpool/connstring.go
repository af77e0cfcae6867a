package pgxpool

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

// This file finds the key=value pairs of a connection string, by libpq's rules.
// pgx keeps its own scanner to itself, and New2 must take the pool_ keys out of
// a string without resolving it.

// A source is a connection string and its pairs.
type source struct {
	text  string
	head  string // It is the part of a URL before the query, and empty in keyword form.
	pairs []pair

	malformed error // The pairs could not all be read.
	misread   error // pgx would read the text, but not as its author meant it.
	risky     error // A password may lie where error texts would show it.
}

type pair struct {
	key, value string
	raw        string // It is the pair as it was written.
}

const whitespace = " \t\n\r\v\f"

var (
	// The credentials end at the first @ unless a / comes first, and a ? in brackets belongs to the host.
	urlParts = regexp.MustCompile(`(?s)^postgres(?:ql)?://(?:[^@/]*@)?` +
		`(?:\[[^\]]*\])?[^/?,]*(?:,(?:\[[^\]]*\])?[^/?,]*)*([^?]*)`)
	keywordPair = regexp.MustCompile(`(?s)^([^=\s\v]+)[\s\v]*=[\s\v]*` +
		`(?:'((?:[^'\\]|\\.)*)'|((?:[^'\\\s\v]|\\.|\\$)(?:[^\\\s\v]|\\.|\\$)*)|$)`)
	// A name takes any value, so no later check would show that it has swallowed a setting such as sslmode.
	nameWithSetting = regexp.MustCompile(`(?is)^pool_name[\s\v]*=[\s\v]*[^'"\s\v].*=`)
	backslashed     = regexp.MustCompile(`(?s)\\(.|$)`)
)

func readSource(text string) source {
	s := source{text: text}
	if parts := urlParts.FindStringSubmatch(text); parts != nil {
		s.head = parts[0]
		s.malformed = s.readQuery(strings.TrimPrefix(text[len(s.head):], "?"))
		s.risky = redact.CheckURL(text)
		// Once split has taken a value with a / away, an @ in the query would end the credentials.
		if path := parts[1]; path == "" && strings.Contains(text[len(s.head):], "@") {
			s.head += "/"
		}
	} else {
		s.malformed = s.readKeywords(text)
		first, _, _ := strings.Cut(text, "=")
		if strings.Contains(first, "://") || slices.ContainsFunc(s.pairs, func(p pair) bool { return strings.Contains(p.key, "://") }) {
			s.misread = errors.New("a URL must begin with postgres:// or postgresql://, in lower case, with no space or quote before it")
		} else if slices.ContainsFunc(s.pairs, func(p pair) bool { return nameWithSetting.MatchString(p.raw) }) {
			s.misread = errors.New("pool_name has another setting in it: separate settings by spaces, and put a name that is empty or has an = in single quotes")
		}
	}
	if strings.Contains(text, "\x00") {
		s.malformed = errors.New("it contains a NUL byte")
	}
	s.risky = cmp.Or(s.malformed, s.misread, s.risky, checkPairs(s.pairs))
	return s
}

func (s *source) readKeywords(rest string) error {
	for {
		if rest = strings.TrimLeft(rest, whitespace); rest == "" {
			return nil
		}
		match := keywordPair.FindStringSubmatch(rest)
		if match == nil {
			return errors.New("expected keyword=value: put a value with spaces in single quotes, and a backslash before a quote inside it")
		}
		value := backslashed.ReplaceAllString(match[2]+match[3], "$1")
		s.pairs = append(s.pairs, pair{match[1], value, match[0]})
		rest = rest[len(match[0]):]
	}
}

func (s *source) readQuery(rest string) error {
	for rest != "" {
		var raw string
		raw, rest, _ = strings.Cut(rest, "&")
		rawKey, rawValue, _ := strings.Cut(raw, "=")
		key, keyOK := percentDecode(rawKey)
		value, valueOK := percentDecode(rawValue)
		if !keyOK || !valueOK || strings.Count(raw, "=") != 1 {
			return errors.New("expected key=value in the URL's query: percent-encode any space, %, & or = in a value")
		}
		s.pairs = append(s.pairs, pair{key, value, raw})
	}
	return nil
}

func percentDecode(raw string) (string, bool) {
	raw = strings.Trim(raw, " ")
	decoded, err := url.PathUnescape(raw)
	return decoded, err == nil && !strings.Contains(raw, " ") && !strings.Contains(decoded, "\x00")
}

// split returns the pool's settings, and the connection string without them.
func (s source) split() (given settingValues, rest string) {
	given = settingValues{}
	var kept []string
	for _, p := range s.pairs {
		if key, ok := knownKey(p.key); ok {
			given[key] = p.value
		} else {
			kept = append(kept, p.raw)
		}
	}
	switch {
	case len(given) == 0:
		return given, s.text
	case s.head == "":
		return given, strings.Join(kept, " ")
	case len(kept) == 0:
		return given, s.head
	}
	return given, s.head + "?" + strings.Join(kept, "&")
}

// takeSettings removes the pool's settings from the parameters that pgx would
// send to the server. They may also come from a service file, which the string overrules.
func (s source) takeSettings(params map[string]string) settingValues {
	given := settingValues{}
	for _, written := range slices.Sorted(maps.Keys(params)) {
		if key, ok := knownKey(written); ok {
			given[key] = params[written]
			delete(params, written)
		}
	}
	inString, _ := s.split()
	maps.Copy(given, inString)
	return given
}
