// Package local carries, in a context, the PostgreSQL settings that a statement must run under.
package local

import (
	"context"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Setting is a name and a value, as the two parameters of set_config.
type Setting [2][]byte

// Settings are those of one context. They never change. A nil *Settings has none.
type Settings struct {
	earlier     *Settings
	name, value string
	check       [][]byte

	// The rest is worked out at the first use, so that adding a setting takes constant time.
	once        sync.Once
	list        []Setting
	scope       string
	size        int
	setsTimeout bool
}

type key struct{}

// With returns a context that has the settings of ctx, and then this one.
func With(ctx context.Context, name, value string) context.Context {
	return context.WithValue(ctx, key{}, &Settings{earlier: From(ctx), name: name, value: value})
}

// ForReader returns a context whose statements are read-only, and run only if the server passes the
// check of package topology with these parameters. The check has a transaction of its own, ahead of theirs.
func ForReader(ctx context.Context, check [][]byte) context.Context {
	return context.WithValue(ctx, key{}, &Settings{earlier: From(ctx), name: readOnly, value: "on", check: check})
}

const readOnly = "transaction_read_only"

// Check returns the parameters of ForReader, if that made s.
func (s *Settings) Check() [][]byte {
	if s == nil {
		return nil
	}
	return s.check
}

// Without returns a context that has the other values of ctx, but no settings.
func Without(ctx context.Context) context.Context {
	if From(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, key{}, nil)
}

// From returns the settings of ctx, or nil.
func From(ctx context.Context) *Settings {
	s, _ := ctx.Value(key{}).(*Settings)
	return s
}

// List returns the last value of each name, in the order in which those were given.
func (s *Settings) List() []Setting { return s.resolved().list }

// Size returns how many bytes the names and values take.
func (s *Settings) Size() int { return s.resolved().size }

// SetsTimeout reports whether statement_timeout is among the settings.
func (s *Settings) SetsTimeout() bool { return s.resolved().setsTimeout }

// CustomScope is the scope of settings none of which changes what a statement means.
const CustomScope = "custom"

// Scope is the same for two sets of settings only if a statement that was prepared under
// one means the same under the other. It is empty only for nil.
func (s *Settings) Scope() string { return s.resolved().scope }

// Lacks returns the name of a setting of other that s does not have with the same value, if there is one.
func (s *Settings) Lacks(other *Settings) (name string, found bool) {
	if other == nil || other == s {
		return "", false
	}
	values := map[string]string{}
	for name, each := range s.latest {
		values[name] = each.value
	}
	for name, each := range other.latest {
		if value, ok := values[name]; !ok || value != each.value {
			return each.name, true
		}
	}
	return "", false
}

// latest yields the last setting of each name, newest first, with that name in lower case.
func (s *Settings) latest(yield func(string, *Settings) bool) {
	seen := map[string]bool{}
	for each := s; each != nil; each = each.earlier {
		name := lowerASCII(each.name)
		if !seen[name] && !yield(name, each) {
			return
		}
		seen[name] = true
	}
}

// none stands for a nil *Settings. Nothing writes to it.
var none Settings

// resolved returns s once its lazy fields are set.
func (s *Settings) resolved() *Settings {
	if s == nil {
		return &none
	}
	s.once.Do(s.resolve)
	return s
}

func (s *Settings) resolve() {
	var scope []byte
	for name, each := range s.latest {
		both := []byte(each.name + each.value)
		s.list = append(s.list, Setting{both[:len(each.name)], both[len(each.name):]})
		s.size += len(both)
		s.setsTimeout = s.setsTimeout || name == "statement_timeout"
		if mayChangeMeaning(name) {
			scope = strconv.AppendQuote(strconv.AppendQuote(scope, name), each.value)
		}
	}
	slices.Reverse(s.list)
	s.scope = CustomScope
	if scope != nil {
		digest := sha256.Sum256(scope)
		s.scope = string(digest[:])
	}
}

// mayChangeMeaning reports whether the server may read a setting when it prepares a statement. Not only
// search_path and role count: TimeZone and DateStyle, for example, fix the value of a literal. So all the
// server's own do, but for the harmless ones that a program is likely to change with each request.
func mayChangeMeaning(name string) bool {
	isCustom := strings.Contains(name, ".")
	isHarmless := name == "application_name" || name == readOnly || strings.HasSuffix(name, "_timeout")
	return !isCustom && !isHarmless
}

// lowerASCII folds a name as the server does, which leaves other letters alone.
func lowerASCII(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, name)
}
