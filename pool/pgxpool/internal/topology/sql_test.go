package topology

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestAPositionInAPagesHeaderCountsAsThePagesStart(t *testing.T) {
	for position, want := range map[string]int64{"8184": 8184, "8192": 8192, "8216": 8192, "8232": 8192, "8240": 8240} {
		got, err := ParseReport(bytes.Fields([]byte("1 -7 2 99 " + position + " 8192")))
		if err != nil || got != (Report{Server{-7, 2, 99}, true, want}) {
			t.Errorf("%s: got %+v and %v, want the position %d", position, got, err, want)
		}
	}
}

func TestAReportThatIsMissingOrHasANullIsAnError(t *testing.T) {
	for _, row := range [][][]byte{nil, make([][]byte, 6)} {
		_, err := ParseReport(row)
		wantError(t, err, nil, "report")
	}
}

func TestAnErrorThatOnlyQuotesTheChecksWordsIsTheReadsOwn(t *testing.T) {
	if IsUnfit(&pgconn.PgError{Code: "22P02", Message: `invalid input syntax for type integer: "` + unfit + `"`}) {
		t.Error("it was taken for a failed check")
	}
}
