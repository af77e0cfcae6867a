// Package protect lets a front end keep a pool's only dial from being cut short when it
// stalls. The dial may be working through a list of hosts, which its replacement would start again.
package protect
