package otelpool

import _ "unsafe" // for go:linkname

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// processor names the processor that the caller ran on a moment ago.
func processor() int {
	id := procPin()
	procUnpin()
	return id
}
