package metrics

import (
	"fmt"
	"strings"
)

// A Label is a key with a value that is fit to export.
type Label struct {
	Key   Key
	Value string
}

var (
	used = Label{connectionStateKey, "used"}
	idle = Label{connectionStateKey, "idle"}
)

// LabelValue makes any text fit to export. A route may come from a request, and
// exporters refuse invalid UTF-8.
func LabelValue(text string) string {
	return fmt.Sprintf("%.200s", strings.ToValidUTF8(text, "\uFFFD"))
}
