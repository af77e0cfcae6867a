package metrics

import (
	"strconv"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

// hosts reports a cluster's hosts. Its configuration bounds their number. A closed cluster
// reports only their reads: it no longer asks the hosts, so the rest would be stale.
func (r Report) hosts(hosts []pool.Host, clusterIsClosed bool) {
	for i, label := range hostLabels(hosts) {
		h, host := hosts[i], r.with(Label{hostKey, label})
		host.total(hostReads, h.Reads)
		if clusterIsClosed {
			continue
		}
		host(hostReadShare, h.Share)
		host.level(hostInUse, oneIf(h.Err == nil))
		for _, role := range [...]pool.Role{pool.RolePrimary, pool.RoleReplica, pool.RoleUnknown} {
			host.level(hostRole, oneIf(h.Role == role), Label{roleKey, string(role)})
		}
		if h.Role != pool.RoleUnknown { // A host that does not answer must not look fresh.
			host(hostLag, h.Lag.Seconds())
		}
	}
}

// hostLabels masks and cuts each name as a route's is. If that makes two alike, the later gets
// its position as a suffix, since a series that is reported twice fails a whole scrape.
func hostLabels(hosts []pool.Host) []string {
	labels, taken := make([]string, len(hosts)), map[string]bool{}
	for i, h := range hosts {
		label := LabelValue(redact.Mask(h.Name))
		for taken[label] {
			label += "#" + strconv.Itoa(i+1)
		}
		labels[i], taken[label] = label, true
	}
	return labels
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
