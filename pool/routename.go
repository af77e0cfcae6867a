package pool

import (
	"fmt"

	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

// routeName names a route's pool. Names end up in logs and labels, and a route
// may be a connection string, so passwords are masked.
func routeName[K comparable](group string, route K) string {
	name := redact.Mask(fmt.Sprintf("%+v", route))
	if group == "" {
		return name
	}
	return group + "/" + name
}
