package sqltext

import (
	"errors"
	"strings"
)

var (
	errSeveral    = errors.New("it may hold several statements")
	errControl    = errors.New("it controls the transaction")
	errNUL        = errors.New("it has a NUL byte")
	errUnfinished = errors.New("a quote or a comment in it has no end")
	errCopy       = errors.New("it copies from or to the client, which only CopyFrom can do")
)

// CheckConfined says why sql may not stay inside the transaction that it is sent in, if so.
// It must be one statement that neither begins nor ends a transaction. Savepoints are allowed.
func CheckConfined(sql string) error {
	if strings.IndexByte(sql, 0) >= 0 {
		return errNUL
	}
	var (
		first [3]string // tokens
		count int
		ended bool
	)
	for rest := sql; ; count++ {
		var token string
		token, rest = nextToken(rest)
		switch {
		case token == "":
			return checkFirstWords(first)
		case token == unfinished:
			return errUnfinished
		case token == ";":
			ended = true
		case ended:
			return errSeveral
		case count < len(first):
			first[count] = token
		}
		if is(first[0], "copy") && (is(token, "stdin") || is(token, "stdout")) {
			return errCopy
		}
	}
}

func checkFirstWords(first [3]string) error {
	for _, word := range [...]string{"begin", "start", "commit", "end", "abort"} {
		if is(first[0], word) {
			return errControl
		}
	}
	toSavepoint := is(first[1], "to") || is(first[2], "to")
	if is(first[0], "rollback") && !toSavepoint || is(first[0], "prepare") && is(first[1], "transaction") {
		return errControl
	}
	return nil
}

func is(token, keyword string) bool { return strings.EqualFold(token, keyword) }

// unfinished is the token for a quote or a comment without an end. No text has it.
const unfinished = "\x00"

// nextToken returns the next word, quoted text or other character, or "" at the end. It skips space and comments.
func nextToken(sql string) (token, rest string) {
	sql, finished := skipComments(sql)
	switch {
	case !finished:
		return unfinished, ""
	case sql == "":
		return "", ""
	}
	size, sure := 1, true
	switch c := sql[0]; {
	case c == '\'', c == '"':
		size, sure = quotedSize(sql, sql[:1])
	case c == '$':
		if quote := dollarQuote(sql); quote != "" {
			size, sure = quotedSize(sql, quote)
		}
	case isWordByte(c):
		size = wordSize(sql)
		sure = !strings.HasPrefix(sql[size:], "$") // It may go on with a name, or open a quote after a number.
	}
	if !sure { // Any semicolon from here on may end the statement.
		if size = strings.IndexByte(sql, ';'); size < 0 {
			return sql, ""
		}
		if strings.Trim(sql[size:], space+";") != "" {
			return ";", "?"
		}
	}
	if size < 0 {
		return unfinished, ""
	}
	return sql[:size], sql[size:]
}

// quotedSize returns the size of the text that sql begins with, or -1 if it has no end. It
// is not sure after a backslash, which escapes a quote or not by the session's settings.
func quotedSize(sql, quote string) (size int, sure bool) {
	inside, _, closed := strings.Cut(sql[len(quote):], quote)
	if !closed {
		return -1, true
	}
	return len(inside) + 2*len(quote), quote != "'" || !strings.HasSuffix(inside, `\`)
}

// dollarQuote returns the $tag$ that sql begins with, or "" if it is a parameter.
func dollarQuote(sql string) string {
	tag := sql[1 : 1+wordSize(sql[1:])]
	if !strings.HasPrefix(sql[1+len(tag):], "$") || tag != "" && '0' <= tag[0] && tag[0] <= '9' {
		return ""
	}
	return sql[:len(tag)+2]
}

func wordSize(sql string) (size int) {
	for size < len(sql) && isWordByte(sql[size]) {
		size++
	}
	return size
}

func isWordByte(c byte) bool {
	isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c >= 0x80
	return isLetter || '0' <= c && c <= '9' || c == '_'
}

// skipComments drops leading space and comments, and reports whether the last of those has an end.
func skipComments(sql string) (rest string, finished bool) {
	for depth := 0; ; {
		switch {
		case sql == "":
			return "", depth == 0
		case strings.HasPrefix(sql, "/*"):
			depth, sql = depth+1, sql[2:]
		case depth > 0 && strings.HasPrefix(sql, "*/"):
			depth, sql = depth-1, sql[2:]
		case depth > 0, strings.IndexByte(space, sql[0]) >= 0:
			sql = sql[1:]
		case strings.HasPrefix(sql, "--"):
			end := strings.IndexAny(sql, "\r\n")
			if end < 0 {
				return "", true
			}
			sql = sql[end:]
		default:
			return sql, true
		}
	}
}
