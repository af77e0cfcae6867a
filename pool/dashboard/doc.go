// Package dashboard serves a web page and a JSON API to watch and steer pools.
//
// [New] returns an [net/http.Handler] for the program's own server. It opens no port,
// and answers on whatever path it is given:
//
//	GET                the page, which needs nothing from the network
//	GET ?format=json   the state of every pool
//	POST               an action, such as {"pool": "db", "action": "resize", "size": 20}
//
// Whoever can reach the handler can read it, so serve it as you would pprof. It changes
// nothing unless [Config.Authorize] accepts the request.
//
// The diagnosis compares each pool's demand and hold time with their usual values, since more
// callers and longer holds call for opposite advice. A route is judged as a pool is.
//
// The dashboard reads each pool's Stats once a second. It adds nothing to Acquire or
// Release, except while stacks are being recorded.
package dashboard
