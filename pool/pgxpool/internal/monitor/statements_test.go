package monitor

import (
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestAStatementThatSQLDropsIsForgotten(t *testing.T) {
	for sql, wantLeft := range map[string]int{
		"deallocate one":              1,
		"DEALLOCATE PREPARE One;":     1,
		`deallocate "Two"`:            1,
		"deallocate all":              0,
		"DISCARD ALL":                 0,
		"deallocate two":              2,
		"discard plans":               2,
		"delete from t returning one": 2,
		"":                            2,
	} {
		var s statements
		for _, message := range []pgproto3.FrontendMessage{
			&pgproto3.Parse{Name: "one", Query: "select 1"}, &pgproto3.Parse{Name: "Two", Query: "select 2"}, &pgproto3.Query{String: sql},
		} {
			written, err := message.Encode(nil)
			if err != nil {
				t.Fatal(err)
			}
			s.noteWrite(written)
		}
		if len(s.texts) != wantLeft {
			t.Errorf("%q left %v", sql, s.texts)
		}
	}
}
