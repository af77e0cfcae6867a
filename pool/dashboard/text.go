package dashboard

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

var urlQuery = regexp.MustCompile(`(/[^\s?]*\?)[^\s"]+`)

// shown makes a name or an error fit to show: no password, no query of a URL, and a bounded length.
func shown(text string) string {
	if strings.ContainsAny(text, ":=?") { // spares most names of routes the regular expressions
		text = urlQuery.ReplaceAllString(redact.Mask(text), "${1}xxxxx")
	}
	return fmt.Sprintf("%.600s", strings.ToValidUTF8(text, "\uFFFD"))
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	text, _, _ := strings.Cut(err.Error(), "\ngoroutine ") // a panic's stack is in the log
	return shown(text)
}

// counted returns such as "1 caller" or "1,200 callers".
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(n) + " " + noun + "s"
}

func grouped[N int | int64](n N) string {
	if n < 1000 {
		return strconv.Itoa(int(n))
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// spoken returns a duration as one would say it.
func spoken(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f h", d.Hours())
}
