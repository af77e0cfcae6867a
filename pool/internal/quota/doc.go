// Package quota shares the overall connection limit of a group among its routes.
//
// The limit is a number of units. Each connection holds one from the start of its dial
// until it has closed. While units are free, a route just takes one. Once none is, routes
// that need one wait in line, and each unit that comes free goes to the poorest of them
// (quota.go). Meanwhile an arbiter makes units come free, in rounds (arbiter.go, round.go).
//
//   - A route is poorer than another if it holds fewer units. One whose queue has not moved
//     for long is starving, and counts as holding none.
//   - A debt makes a route close its next free connection. It is forgiven if the need ends.
//   - A promise is a unit that a round has asked for, and that later rounds count on.
//   - A suspect is a route with no connection whose dials fail or hang.
//
// A pool sees the quota as a [Share], and the quota sees a pool as a [Route]. A pool calls
// its Share with its own lock held, and the quota's lock is taken after that. So the quota
// never calls a Route while it holds its own lock.
package quota
