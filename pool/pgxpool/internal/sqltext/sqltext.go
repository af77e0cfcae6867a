// Package sqltext says what can be known of a statement without parsing it.
package sqltext

import "strings"

const space = " \t\n\r\f"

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

// skipToFirstWord drops leading space, comments and parentheses. It returns "" if a
// comment is unfinished or has another inside it.
func skipToFirstWord(sql string) string {
	for sql != "" {
		switch {
		case strings.IndexByte(space+"(", sql[0]) >= 0:
			sql = sql[1:]
		case strings.HasPrefix(sql, "--"):
			end := strings.IndexAny(sql, "\r\n")
			if end < 0 {
				return ""
			}
			sql = sql[end:]
		case strings.HasPrefix(sql, "/*"):
			end := strings.Index(sql[2:], "*/") + 2
			if end < 2 || strings.Contains(sql[2:end+1], "/*") {
				return ""
			}
			sql = sql[end+2:]
		default:
			return sql
		}
	}
	return ""
}
