package pgxpool

import "time"

// AwaitCancelsPatiently gives the connection's cancel requests the longest time that any get.
func (c *Conn) AwaitCancelsPatiently() { c.session.monitor.Attach(c.session.pg, time.Hour) }

// SetLimit replaces the 50 ms for which a statement may run on a shared connection.
func (q *Pipelined) SetLimit(d time.Duration) { q.common.SetLimit(d) }
