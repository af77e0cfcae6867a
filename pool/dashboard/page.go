package dashboard

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
	"sync"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/chart.js
	chartScript string
	//go:embed page/page.js
	pageScript string
)

// A document is the page as one file, and the content security policy under which only its own
// style and script apply. The page is the same for everyone: no name or error is ever written into it.
type document struct {
	html   []byte
	policy string
}

var page = sync.OnceValue(func() document {
	// A browser hashes the text with plain line ends, whatever a checkout has made of them.
	plain := strings.NewReplacer("\r\n", "\n")
	style, script := plain.Replace(pageStyle), plain.Replace(chartScript+pageScript)
	inline := strings.NewReplacer("<style></style>", "<style>"+style+"</style>", `<script type="module"></script>`, `<script type="module">`+script+"</script>")
	return document{
		html: []byte(inline.Replace(pageHTML)),
		policy: "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	}
})

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
