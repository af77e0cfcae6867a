// Package pingplan decides how long a ping may take.
//
// A ping that is cut short costs its connection, although the server may only have paused or
// moved further away. So a ping first becomes overdue: nobody counts on it any more, but it
// runs on. It is cut short only when a waiting caller needs its room, or much later.
package pingplan
