// Package scenario puts pools through faults, overload and awkward loads on a
// real PostgreSQL, behind a loopback proxy, and judges the figures against targets.
//
// Every pool in a comparison gets the same trace and the same settings.
// Tidemark runs on its defaults, except for a key that the scenario names.
// The command in cmd/scenarios prints the table; the tests assert the counts
// and outcomes of the [Brief] variants.
package scenario
