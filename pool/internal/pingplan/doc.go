// Package pingplan decides how long a ping may take. A ping that is cut short costs
// its connection, and one that is not may cost its caller's whole deadline.
package pingplan
