package sqlhandle

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strings"
)

// This file keeps a raw transaction, one that a statement began and not BeginTx, from
// reaching a borrower who does not know of it, and from being dropped in silence.
//
//	begun through           what happens
//	a sql.Conn or a sql.Tx  if it is still open when the loan ends, the connection is closed
//	the DB, limit of 1      it is carried from loan to loan, as on a plain DB
//	the DB, otherwise       the connection is closed, and the statement or its rows fail
//
// It goes by the driver's own record. Where there is none, nothing is done, as on a plain DB.

// The flags of a MySQL reply's status.
const (
	mysqlInTransaction = 1
	mysqlAutocommit    = 2
)

// A status is a driver's record of the server's last reply. One field is valid at most.
type status struct{ pq, mysql reflect.Value }

func statusOf(c driver.Conn) status {
	pq, mysql := statusFields(c)
	switch {
	case pq.CanUint():
		return status{pq: pq}
	// In a session that starts with autocommit off, every statement opens a transaction, as its user intends.
	case mysql.CanUint() && mysql.Uint()&mysqlAutocommit != 0:
		return status{mysql: mysql}
	}
	return status{}
}

// needsCheckedRows says whether a transaction that query leaves open may show only at the end of its rows.
// With pgx that takes the simple protocol, and its driver drops such a transaction on a plain DB too.
func (s status) needsCheckedRows(query string) bool {
	return (s.pq.IsValid() || s.mysql.IsValid()) && !isLoneDML(query)
}

// inTransaction says whether the driver's record shows a transaction, or autocommit switched off.
func (c *Conn) inTransaction() bool {
	switch {
	case c.PG != nil:
		return c.PG.TxStatus() != 'I'
	case c.status.pq.IsValid():
		return c.status.pq.Uint() != 'I'
	case c.status.mysql.IsValid():
		return c.status.mysql.Uint()&(mysqlInTransaction|mysqlAutocommit) != mysqlAutocommit
	}
	return false
}

var dmlKeywords = []string{"select", "insert", "update", "delete", "replace", "with"}

// isLoneDML says whether query is sure to be one statement of a kind that cannot begin a transaction.
func isLoneDML(query string) bool {
	query = strings.Trim(query, "; \t\r\n")
	if strings.Contains(query, ";") {
		return false
	}
	for strings.HasPrefix(query, "-- ") {
		_, query, _ = strings.Cut(query, "\n")
	}
	return slices.ContainsFunc(dmlKeywords, func(keyword string) bool {
		return len(query) > len(keyword) && strings.EqualFold(query[:len(keyword)], keyword)
	})
}

// refreshStatus follows a statement that failed. MySQL sends no status with an error,
// and a procedure may have begun a transaction before it failed. A ping brings one.
func (h *handle) refreshStatus(query string) {
	c := h.conn
	if !c.status.mysql.IsValid() || h.tx != nil {
		return
	}
	if h.bad || c.lost() || isLoneDML(query) {
		return
	}
	if c.Ping(h.ctx) != nil {
		h.spoiled, h.excused = true, true
	}
}

// notePinned finds out whether the borrower is a sql.Conn. That shows only during one of its statements.
func (h *handle) notePinned() { h.pinned = h.pinned || servedType() == "Conn" }

// checkTransaction decides on a transaction that a statement of the DB's own has left open.
func (h *handle) checkTransaction() error {
	c := h.conn
	if h.bad || c.sessionClosed() {
		return nil
	}
	if c.PG != nil && c.PG.IsBusy() {
		return nil // Its rows are open, so the status is not yet this statement's.
	}
	if !c.inTransaction() {
		c.carriedFor = nil
		return nil
	}
	if c.carriedFor != nil {
		return nil
	}
	h.notePinned()
	if h.pinned {
		return nil
	}
	// pgx's driver discards a connection that is inside a transaction.
	if c.PG == nil && h.db.source.Limit() == 1 {
		c.carriedFor = h.db
		return nil
	}
	h.spoiled = true
	return errRawTransaction
}

// settleTransaction ends a loan, and says whether the connection can be lent again.
func (h *handle) settleTransaction() (reuse bool) {
	c := h.conn
	if h.spoiled || h.tx != nil {
		return false
	}
	if c.PG != nil && c.PG.IsBusy() {
		return false
	}
	if !c.inTransaction() {
		c.carriedFor = nil
		return true
	}
	return c.carriedFor != nil
}

// dropTransaction comes before a connection is closed. If it carries a transaction, the DB's next
// call fails. That may be database/sql's retry of a COMMIT, which would succeed on a new connection.
func (c *Conn) dropTransaction() {
	if c.carriedFor != nil {
		c.carriedFor.lostTransaction.Store(true)
		c.carriedFor = nil
	}
}
