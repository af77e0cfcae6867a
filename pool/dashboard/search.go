package dashboard

import "strings"

// A match says how well a route's name answers a search. A better one is greater.
type match int

const (
	noMatch match = iota
	partMatch
	caselessMatch
	exactMatch
)

// A search holds the names that the reader may have meant.
type search []string

// newSearch takes a name as it may be pasted from a log: with spaces around it, its group before it, or its query unmasked.
func newSearch(text, group string) search {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	s := search{shown(text)}
	if before := len(group) + 1; len(text) >= before && strings.EqualFold(text[:before], group+"/") {
		s = append(s, shown(text[before:]))
	}
	return s
}

func (s search) match(name string) (best match) {
	if len(s) == 0 {
		return partMatch
	}
	for _, text := range s {
		switch {
		case name == text:
			return exactMatch
		case strings.EqualFold(strings.TrimSpace(name), text):
			best = caselessMatch
		case strings.Contains(strings.ToLower(name), strings.ToLower(text)):
			best = max(best, partMatch)
		}
	}
	return best
}
