// Package redact keeps passwords out of names and errors. It knows no driver,
// and takes a connection string in any dialect, well-formed or not. When in
// doubt it hides too much.
package redact
