package sqldiff_test

import (
	"strconv"
	"strings"
)

// A dialect is the SQL that differs from one database to the next.
type dialect struct {
	// schema creates the table items.
	schema string
	// changes alter items. Each has a determined outcome after any others.
	changes []string
	// openers leave the session in a transaction, or about to start one.
	openers []opener
	// scripts insert the row {id} and leave no transaction open, whatever their text suggests.
	scripts []string
	// echo selects its one argument.
	echo string
	// sleep outlasts shortDeadline. It is empty if the database has no such statement.
	sleep string
	// mark stores the number {id} in the session, and readMark selects it, or 0 if it is another number.
	mark, readMark string

	numbered   bool // placeholders are $1 and $2
	tenants    bool // items has row-level security
	oneLock    bool // one writer blocks all others
	altersInTx bool // a schema change does not commit the transaction
}

// An opener is a statement that starts a transaction. undo, if any, follows the transaction's end.
type opener struct{ sql, undo string }

var postgresSQL = &dialect{
	schema: `CREATE TABLE items (id int PRIMARY KEY, amount real, quantity int, due date, note text,
			tenant text DEFAULT coalesce(current_setting('app.tenant', true), ''));
		ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE POLICY own ON items USING (tenant = coalesce(current_setting('app.tenant', true), ''))`,
	changes: []string{
		"ALTER TABLE items ALTER amount TYPE numeric(12, 2)",
		"ALTER TABLE items ALTER quantity TYPE numeric",
		"ALTER TABLE items ALTER due TYPE timestamp",
		"ALTER TABLE items ALTER amount TYPE real, ALTER quantity TYPE int, ALTER due TYPE date",
		"ALTER TABLE items ADD extra int DEFAULT 7",
	},
	openers: []opener{
		{sql: "BEGIN"},
		{sql: "start transaction isolation level read committed"},
		{sql: "/* a /* nested */ comment */ -- and a line\n\tbegin work"},
		{sql: `SELECT 'C:\'; BEGIN`},
		{sql: "BEGIN; COMMIT AND CHAIN"},
		{sql: "BEGIN; SAVEPOINT s; ROLLBACK TO s"},
	},
	scripts: []string{
		`BEGIN; INSERT INTO items (id, note) VALUES ({id}, 'C:\'); END;`,
		"BEGIN; INSERT INTO items (id) VALUES ({id}); ROLLBACK",
		"INSERT INTO items (id, note) VALUES ({id}, $x$'; BEGIN; $x$)",
		"DO $$ BEGIN INSERT INTO items (id) VALUES ({id}); END $$",
	},
	echo:       "SELECT ?::text",
	sleep:      "SELECT pg_sleep(0.1)",
	mark:       "SET app.mark = {id}",
	readMark:   "SELECT CASE current_setting('app.mark', true) WHEN '{id}' THEN {id} ELSE 0 END",
	numbered:   true,
	tenants:    true,
	altersInTx: true,
}

var mariaSQL = &dialect{
	schema: "CREATE TABLE items (id int PRIMARY KEY, amount float, quantity int, due date, note text)",
	changes: []string{
		"ALTER TABLE items MODIFY amount decimal(12, 2), MODIFY quantity decimal(12, 2), MODIFY due datetime",
		"ALTER TABLE items ADD extra int DEFAULT 7",
	},
	openers: []opener{
		{sql: "BEGIN"},
		{sql: "# a comment\nstart transaction"},
		{sql: "/*!40101 START TRANSACTION */"},
		{sql: `DO 'it\'s'; BEGIN`},
		{sql: "BEGIN; COMMIT AND CHAIN"},
		{sql: "CALL procs.prepare_batch()"},
		{sql: "EXECUTE IMMEDIATE CONCAT('STA', 'RT TRANS', 'ACTION')"},
		{sql: "IF 1 THEN START TRANSACTION; END IF"},
		{sql: "SET autocommit = 0", undo: "SET autocommit = 1"},
		{sql: "SET @x = 1, @@session.AUTOCOMMIT = OFF", undo: "SET autocommit = 1"},
		{sql: "CALL procs.bulk_mode()", undo: "SET autocommit = 1"},
	},
	scripts: []string{
		`BEGIN; INSERT INTO items (id, note) VALUES ({id}, 'C:\\'); COMMIT;`,
		"BEGIN; INSERT INTO items (id) VALUES ({id}); ROLLBACK",
		`INSERT INTO items (id, note) VALUES ({id}, 'it\'s; BEGIN; ')`,
		"BEGIN NOT ATOMIC INSERT INTO items (id) VALUES ({id}); END",
		"SET autocommit = 0; INSERT INTO items (id) VALUES ({id}); SET autocommit = 1",
	},
	echo:     "SELECT CONCAT(?)",
	sleep:    "SELECT SLEEP(0.1)",
	mark:     "SET @mark = {id}",
	readMark: "SELECT IF(@mark = {id}, {id}, 0)",
}

var sqliteSQL = &dialect{
	schema: "CREATE TABLE items (id int PRIMARY KEY, amount real, quantity int, due date, note text)",
	changes: []string{
		"ALTER TABLE items ADD extra int DEFAULT 7",
		"ALTER TABLE items DROP due; ALTER TABLE items ADD due text",
	},
	openers: []opener{
		{sql: "BEGIN"},
		{sql: "-- a comment\nbegin immediate"},
		{sql: "SAVEPOINT outermost"},
		{sql: `SELECT 'C:\'; BEGIN`},
		{sql: "SELECT 1 AS [it's]; SAVEPOINT outermost"},
		{sql: "BEGIN; SAVEPOINT s; ROLLBACK TO s"},
	},
	scripts: []string{
		`BEGIN; INSERT INTO items (id, note) VALUES ({id}, 'C:\'); END;`,
		"BEGIN; INSERT INTO items (id) VALUES ({id}); ROLLBACK",
		`INSERT INTO items (id, note) VALUES ({id}, 'C:\'); SELECT '; BEGIN; '`,
		"SAVEPOINT s; INSERT INTO items (id) VALUES ({id}); RELEASE s",
	},
	echo:       "SELECT ?",
	mark:       "PRAGMA analysis_limit = {id}",
	readMark:   "SELECT iif(analysis_limit = {id}, {id}, 0) FROM pragma_analysis_limit",
	oneLock:    true,
	altersInTx: true,
}

// bind writes the placeholders of text, which are question marks, in the dialect's way.
func (d *dialect) bind(text string) string {
	for n := 1; d.numbered && strings.Contains(text, "?"); n++ {
		text = strings.Replace(text, "?", "$"+strconv.Itoa(n), 1)
	}
	return text
}

func withID(text string, id int) string { return strings.ReplaceAll(text, "{id}", strconv.Itoa(id)) }
