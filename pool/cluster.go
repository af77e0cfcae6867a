package pool

import "time"

// ManagedCluster is a group whose routes lead to a primary and its replicas.
type ManagedCluster interface {
	ManagedGroup
	// Hosts describes each host, in the order of the configuration.
	Hosts() []Host
}

// A Host is what a cluster knows of one of its addresses.
type Host struct {
	Name string
	Role Role
	// Err says why the host serves no reads, if so.
	Err error
	// Lag is for how long a replica had lacked a part of the primary's log, when it was last asked.
	Lag time.Duration
	// Reads counts the calls of readers that it has run. Share is its part of those of the last few seconds, from 0 to 1.
	Reads int64
	Share float64
}

// A Role is what a host last said that it is.
type Role string

// The roles. That of a host which does not answer is unknown.
const (
	RoleUnknown Role = "unknown"
	RolePrimary Role = "primary"
	RoleReplica Role = "replica"
)
