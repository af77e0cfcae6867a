// Package peak records the highest value of a figure, without a lock, for two
// readers who start new periods at different times.
package peak
