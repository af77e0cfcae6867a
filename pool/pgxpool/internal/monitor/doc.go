// Package monitor is the part of fault handling that lives inside a pgx
// connection. It sees errors that the borrower never reports, cancels a query
// without losing the connection, and keeps that cancel request from passing an
// unreplicated commit off as a success.
package monitor
