// Package subject puts the pools that are compared under load behind one
// interface, and opens each from the same settings.
package subject
