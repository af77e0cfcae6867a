// Demo sends the same open-loop load through pgxpool and Tidemark, prints the
// two side by side, and writes an HTML report. Run it with make demo. The report
// also draws the limit against the moving best size of a simulated server.
//
// By default it starts a throwaway PostgreSQL, overloads it and restarts it.
// With -own-server it uses the connection string in TIDEMARK_DEMO_DSN instead:
// there it sends a light load of SELECTs, and injects no fault.
package main
