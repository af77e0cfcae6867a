// Package setting checks the values that users give to a pool, so that every
// front end words the same mistake the same way.
package setting
