// Package monitor is the part of fault handling that lives inside a pgx
// connection: it sees errors that the borrower never reports, and cancels a
// query without losing the connection.
package monitor
