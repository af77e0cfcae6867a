package dashboard

import (
	"fmt"
	"strings"

	"github.com/tidemark-pool/tidemark/pool"
)

// A host is a [pool.Host] as it is shown.
type host struct {
	Name       string    `json:"name"`
	Role       pool.Role `json:"role"`
	LagSeconds float64   `json:"lagSeconds"`
	Reads      int64     `json:"reads"`
	Share      float64   `json:"share"`
	InUse      bool      `json:"inUse"`
	Error      string    `json:"error,omitempty"` // why it is not in use
}

// hostsOf returns nil for a group that is no cluster.
func hostsOf(g Group) (hosts []host) {
	cluster, ok := g.(pool.ManagedCluster)
	if !ok {
		return nil
	}
	for _, h := range cluster.Hosts() {
		hosts = append(hosts, host{
			Name: shown(h.Name), Role: h.Role, LagSeconds: h.Lag.Seconds(), Reads: h.Reads, Share: h.Share,
			InUse: h.Err == nil, Error: errorText(h.Err),
		})
	}
	return hosts
}

func checkHosts(hosts []host) diagnosis {
	var primaries, unused []string
	followed := 0
	for _, h := range hosts {
		if h.Role == pool.RolePrimary {
			primaries = append(primaries, inSentence(h.Name))
		}
		switch {
		case !h.InUse:
			unused = append(unused, inSentence(h.Name))
		case h.Role == pool.RolePrimary:
			followed++
		}
	}
	switch {
	case len(hosts) == 0, followed == 1 && len(unused) == 0:
		return diagnosis{}
	case followed == 1: // Another host that claims the role is then a second name of the same server.
		return diagnosis{warning, causeHosts, fmt.Sprintf("It has %d of %s out of use: %s.", len(unused), counted(len(hosts), "host"), strings.Join(unused, ", ")),
			"Reads go to the other hosts. The list of hosts says why. A host is used again as soon as it is fit."}
	case len(primaries) > 1:
		return diagnosis{trouble, causeHosts, fmt.Sprintf("It has %d primaries: %s.", len(primaries), strings.Join(primaries, " and ")),
			"The cluster will not choose between them. Stop the one that should not take writes."}
	case len(primaries) == 1:
		return diagnosis{trouble, causeHosts, fmt.Sprintf("It has no primary to rely on: %s claims the role, and is not followed.", primaries[0]),
			"The list of hosts says why. Do not restart the program to get past this: writes could go to a server that is out of date."}
	}
	return diagnosis{trouble, causeHosts, "It has no primary, so writes fail.",
		"The list of hosts says what each one is. Bring the primary back or promote a replica: the cluster follows by itself."}
}

// withHosts joins what is wrong with a cluster's hosts to what is wrong with its routes. The hosts
// come first unless the routes are worse off, since a missing primary also makes dials fail.
func withHosts(routes diagnosis, hosts []host) diagnosis {
	found := checkHosts(hosts)
	switch {
	case found.Level == healthy:
		return routes
	case found.Level == trouble, routes.Level == healthy:
		return found
	}
	routes.Summary = found.Summary + " " + routes.Summary
	return routes
}
