package pgxpool

import "time"

// AwaitCancelsPatiently gives the connection's cancel requests the longest time that any get.
func (c *Conn) AwaitCancelsPatiently() { c.session.monitor.Attach(c.session.pg, time.Hour) }
