package pool

import (
	"fmt"
	"regexp"
)

// Names end up in logs and labels, and a route may be a connection string in
// any dialect, well-formed or not. These hide too much rather than too little.
var (
	passwordSetting = regexp.MustCompile(`(?i)((?:password|passwd|pwd|secret|token)\s*[=:]\s*)(?:'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?|(?:\\.|[^\s\\])*)`)
	passwordInURL   = regexp.MustCompile(`(?s)(:)(?:[^/]|/[^/]).*@|(://[^:]*:).*@`)
)

func routeName[K comparable](group string, route K) string {
	name := passwordSetting.ReplaceAllString(fmt.Sprintf("%+v", route), "${1}xxxxx")
	name = passwordInURL.ReplaceAllString(name, "${1}${2}xxxxx@")
	if group == "" {
		return name
	}
	return group + "/" + name
}
