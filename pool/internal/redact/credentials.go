package redact

import "regexp"

var (
	// These are stricter than passwordInURL, since an error's text has colons and addresses of its own.
	// The second form is that of MySQL's driver.
	credentialsQuoted = regexp.MustCompile(`(?s)(://[^:/\s]*:).*@|(\w:)[^\s/]\S*@((?:tcp[46]?|unix)\()`)
	// net/url quotes the part of a URL that it cannot read once more, by itself.
	unreadablePart = regexp.MustCompile(`(invalid (?:port|URL escape|character) )"(?:\\.|[^"\\])*"`)
)

// maskCredentials hides the password of each address that an error's text quotes.
func maskCredentials(text string) string {
	if !credentialsQuoted.MatchString(text) {
		return text
	}
	text = unreadablePart.ReplaceAllString(text, "${1}xxxxx")
	return credentialsQuoted.ReplaceAllString(text, "${1}${2}xxxxx@${3}")
}
