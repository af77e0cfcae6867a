// Package cycle times acquire plus release, in the same way for every pool.
//
// The mean comes from a loop with no clock in it. Percentiles and the worst wait
// come from a second pass that times every acquire, and so include a clock read.
package cycle
