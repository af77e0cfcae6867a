package dashboard

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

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

// longestName bounds a name within a sentence, in characters.
const longestName = 60

// inSentence keeps a shown name from taking over the sentence around it. A long one loses its middle, since
// names mostly differ at their ends. One that may be written from right to left is isolated.
func inSentence(name string) string {
	letters := slices.DeleteFunc([]rune(name), func(r rune) bool { return unicode.In(r, unicode.Bidi_Control, unicode.Cc, unicode.Zl, unicode.Zp) })
	if len(letters) > longestName {
		letters = slices.Concat(letters[:longestName/2], []rune("…"), letters[len(letters)-longestName/2+1:])
	}
	if slices.ContainsFunc(letters, func(r rune) bool { return unicode.IsLetter(r) && !unicode.Is(unicode.Latin, r) }) {
		return "\u2068" + string(letters) + "\u2069"
	}
	return string(letters)
}

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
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

// rounded returns such as "2.5" or "1,200".
func rounded(x float64) string {
	if x < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", x), ".0")
	}
	return grouped(int64(x + 0.5))
}

// spoken returns a duration as one would say it.
func spoken(d time.Duration) string {
	switch {
	case d > 0 && d < time.Millisecond:
		return rounded(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return rounded(d.Seconds()*1e3) + " ms"
	case d < 2*time.Minute:
		return rounded(d.Seconds()) + " s"
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f h", d.Hours())
}
