// Package setting checks the values that users give to a pool, and fits a preset
// to them, so that every front end treats the same values the same way.
package setting
