package sqlhandle

import (
	"slices"
	"strings"
)

// This file reads the first words of statements, to know when a session has to be
// asked about its transaction. Servers differ on quotes and comments, so it takes
// every semicolon for the end of a statement: asking too often does no harm.

// openers are the words that begin a statement which may open a transaction, by their first letter, so
// that the usual statement costs a comparison or two.
var openers = [128][]string{
	'b': {"BEGIN"},
	'c': {"CALL", "CASE", "COMMIT"},
	'd': {"DECLARE"},
	'e': {"EXEC", "EXECUTE"},
	'f': {"FOR"},
	'i': {"IF"},
	'l': {"LOOP"},
	'r': {"REPEAT", "ROLLBACK"},
	's': {"SAVEPOINT", "SET", "START"},
	'w': {"WHILE"},
	'x': {"XA"},
}

// mayBeginTransaction says whether any statement of query can begin a transaction or switch autocommit off.
func mayBeginTransaction(query string) bool {
	for rest, more := skipComments(query), true; more; _, rest, more = strings.Cut(rest, ";") {
		switch word, after := firstWord(rest); {
		case word != "":
			if isAny(word, openers[word[0]|0x20]...) || strings.HasPrefix(after, ":") { // a label
				return true
			}
		case after != "" && after[0] != '(' && after[0] != ';': // a comment, which may hide anything
			return true
		}
	}
	return false
}

// leavesTransactionOpen is the last resort, for a server that cannot be asked. It
// goes by the first and the last statement of query.
func leavesTransactionOpen(query string, wasOpen bool) bool {
	query = strings.TrimRight(skipComments(query), "; \t\r\n")
	last, after := firstWord(query[strings.LastIndexByte(query, ';')+1:])
	if next, _ := firstWord(after); isAny(last, "COMMIT", "ROLLBACK", "END") && !isAny(next, "TO", "AND") {
		return false
	}
	first, after := firstWord(query)
	next, _ := firstWord(after)
	// Before any other word, BEGIN opens a block of procedural code.
	return wasOpen || isAny(first, "BEGIN", "START") &&
		isAny(next, "", "WORK", "TRAN", "TRANSACTION", "DISTRIBUTED", "ISOLATION", "READ", "DEFERRED", "IMMEDIATE", "EXCLUSIVE")
}

// skipComments drops those before the first word. It stops at one that MySQL would run, or that may nest.
func skipComments(text string) string {
	for {
		text = skipSpace(text)
		if strings.HasPrefix(text, "--") {
			_, text, _ = strings.Cut(text, "\n")
			continue
		}
		if !strings.HasPrefix(text, "/*") {
			return text
		}
		comment, rest, _ := strings.Cut(text[2:], "*/")
		if strings.Contains(comment, "/*") || strings.HasPrefix(comment, "!") || strings.HasPrefix(comment, "M!") {
			return text
		}
		text = rest
	}
}

func skipSpace(text string) string {
	for text != "" && text[0] <= ' ' {
		text = text[1:]
	}
	return text
}

// firstWord skips space, and returns the run of letters after it.
func firstWord(text string) (word, rest string) {
	text = skipSpace(text)
	end := 0
	for end < len(text) && (text[end]|0x20 >= 'a' && text[end]|0x20 <= 'z' || text[end] == '_') {
		end++
	}
	return text[:end], text[end:]
}

func isAny(word string, keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(k string) bool { return len(k) == len(word) && strings.EqualFold(k, word) })
}
