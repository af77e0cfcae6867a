// Package contract is the one test suite for [wm.PoolWatermarker]. Every front
// end runs it through a small adapter, on fake connections or on a real server.
package contract
