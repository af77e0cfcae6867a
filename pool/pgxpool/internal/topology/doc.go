// Package topology watches the hosts of a cluster, and says where a read should go.
//
// A goroutine polls each host (watch.go). From their answers the cluster follows one primary, or none (primary.go).
// Each poll of that primary also reads a position of its log, and is kept for as long as a read may need it (history.go).
// A read needs the oldest position that is recent enough for its bound, and goes to a replica that seems to have it (route.go).
//
// Polls only choose the host. Behind a pooler or a shared name, a read may reach another server than the poll did. So
// each read carries a check, which the server that runs it must pass (sql.go). That check alone keeps a read fresh.
//
// One mutex guards everything. Methods whose names end in Locked need it.
package topology
