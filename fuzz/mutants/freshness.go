package main

const topology = "pool/pgxpool/internal/topology/"

var freshnessMutants = []mutant{
	{"freshness: the check ignores the position", "TestHistory", in(topology+"sql.go",
		">= $2 then true", "is not null then true")},
	{"freshness: the check passes once it has waited", "TestHistory", in(topology+"sql.go",
		">= $2 end)", "is not null end)")},
	{"freshness: a poll reads the flush position", "TestHistory", in(topology+"sql.go",
		"pg_current_wal_insert_lsn", "pg_current_wal_flush_lsn")},
	{"freshness: the check is in the read's transaction", "TestHistory", in("pool/pgxpool/internal/pipeline/frame.go",
		"f.conn.sendCheck(p, f.settings, f.byName)",
		"if c := f.settings.Check(); c != nil { begin.send(p, false); commit.send(p, false); check.send(p, false, c...) }")},
	{"freshness: the check ignores the timeline", "TestHistory", in(topology+"sql.go",
		"%s <> $4", "%s <> $4 and false")},
	{"freshness: the check ignores the system", "TestHostsOfAnotherSystem", in(topology+"sql.go",
		"system_identifier <> $3", "system_identifier <> $3 and false")},
	{"freshness: the check passes on a promoted replica", "TestAPromotionAndItsAftermath", in(topology+"sql.go",
		"when not pg_catalog.pg_is_in_recovery() then false\n", "")},
	{"freshness: the polls ignore a replica's history", "TestHistory", in(topology+"watch.go",
		"case h.report.Timeline != t.term.Timeline:", "case false:",
		"case h.diverged:", "case h.diverged && false:")},
	{"freshness: a position may be twice the bound old", "TestHistory", in(topology+"route.go",
		"1 - read.MaxLag", "1 - 2*read.MaxLag")},
	{"freshness: a position may be 20 ms too old", "TestHistory", in(topology+"route.go",
		"1 - read.MaxLag", "-20*time.Millisecond - read.MaxLag")},
	{"freshness: a reader is not read-only", "TestHistory", in("pool/internal/local/local.go",
		`name: readOnly, value: "on"`, `name: "mutant.read_only", value: "on"`)},
}
