package sqlpool

import (
	"slices"
	"strings"
)

// This file reads the first words of statements, for drivers that do not say
// whether a transaction is open. It cannot know what a stored procedure does.

// follow notes what query may have done to the session.
func (l *lease) follow(c *conn, query string, succeeded bool) {
	for query != "" {
		var statement string
		statement, query = nextStatement(query)
		verb, rest := nextWord(statement)
		if verb == "" {
			continue
		}
		// Most statements leave here, at the cost of a comparison or two.
		switch first := verb[0] | 0x20; {
		case first == 'u' && isAny(verb, "USE"):
			// MySQL ties a statement to the database that it was prepared in.
			c.statements.invalidateAll()
		case (first == 'b' || first == 's' || first == 'x') && opens(verb, rest):
			l.inTransaction = true
		case (first == 'c' || first == 'r' || first == 'x') && succeeded && closes(verb, rest):
			l.inTransaction = false
		}
	}
}

func opens(verb, rest string) bool {
	if !isAny(verb, "BEGIN", "START", "XA") {
		return false
	}
	next, _ := nextWord(rest)
	if isAny(verb, "BEGIN") {
		// Before any other word, it begins a block of procedural code.
		return isAny(next, "", "WORK", "TRAN", "TRANSACTION", "DISTRIBUTED", "ISOLATION", "READ", "DEFERRED", "IMMEDIATE", "EXCLUSIVE")
	}
	return isAny(next, "TRANSACTION", "START", "BEGIN")
}

// closes accepts only the plain forms: ROLLBACK TO and COMMIT AND CHAIN leave a transaction open.
func closes(verb, rest string) bool {
	next, rest := nextWord(rest)
	if isAny(verb, "XA") {
		return isAny(next, "COMMIT", "ROLLBACK")
	}
	if isAny(next, "WORK", "TRAN", "TRANSACTION") {
		next, _ = nextWord(rest)
	}
	return next == "" && isAny(verb, "COMMIT", "ROLLBACK")
}

func isAny(word string, keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(k string) bool { return len(k) == len(word) && strings.EqualFold(k, word) })
}

// nextStatement cuts text at the first semicolon that is outside quotes and comments.
func nextStatement(text string) (statement, rest string) {
	if i := strings.IndexByte(text, ';'); i < 0 {
		return text, ""
	} else if strings.TrimSpace(text[i+1:]) == "" {
		return text[:i], "" // the usual case needs no reading, however long
	}
	word, rest := nextWord(text)
	for word != ";" && word != "" {
		word, rest = nextWord(rest)
	}
	return text[:len(text)-len(rest)-len(word)], rest
}

// nextWord skips space and comments, and returns the run of letters or the
// quoted text after them, or else one other byte. It returns "" at the end.
func nextWord(text string) (word, rest string) {
	for text != "" {
		switch {
		case text[0] <= ' ':
			text = text[1:]
		case text[0] == '#' || strings.HasPrefix(text, "--"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case text[0] == '\'' || text[0] == '"' || text[0] == '`':
			n := quotedLength(text)
			return text[:n], text[n:]
		default:
			n := 0
			for n < len(text) && (text[n]|0x20 >= 'a' && text[n]|0x20 <= 'z' || text[n] == '_') {
				n++
			}
			n = max(n, 1)
			return text[:n], text[n:]
		}
	}
	return "", ""
}

// quotedLength takes a backslash for an escape, as MySQL does. A doubled quote
// reads as two texts in a row, which comes to the same.
func quotedLength(text string) int {
	for n := 1; n < len(text); n++ {
		switch text[n] {
		case text[0]:
			return n + 1
		case '\\':
			n++
		}
	}
	return len(text)
}
