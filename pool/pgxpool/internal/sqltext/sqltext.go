// Package sqltext says what can be known of a statement without parsing it.
package sqltext

import "strings"

const space = " \t\n\r\f\v"

// Shareable reports whether sql is certainly a single statement that can neither control a
// transaction nor start a COPY. It does not parse: it wants one of a few first words, and
// after it no semicolon but at the very end, not even in a literal or a comment.
func Shareable(sql string) bool {
	if strings.IndexByte(sql, 0) >= 0 { // it would cut the protocol's message short
		return false
	}
	sql = skipToFirstWord(sql)
	if end := strings.IndexByte(sql, ';'); end >= 0 && strings.Trim(sql[end+1:], space) != "" {
		return false
	}
	for _, word := range [...]string{"select", "insert", "update", "delete", "with", "merge", "values", "table"} {
		if n := len(word); len(sql) > n && strings.EqualFold(sql[:n], word) && strings.IndexByte(space+`(*'"/-`, sql[n]) >= 0 {
			return true
		}
	}
	return false
}

// skipToFirstWord drops leading space, comments and parentheses. It returns "" if a comment is unfinished.
func skipToFirstWord(sql string) string {
	for opened := true; opened; {
		sql, _ = skipComments(sql)
		sql, opened = strings.CutPrefix(sql, "(")
	}
	return sql
}
