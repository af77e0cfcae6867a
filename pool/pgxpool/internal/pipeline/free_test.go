package pipeline

import (
	"log/slog"
	"testing"
)

func TestAFreeCallLetsGoOfALongBatch(t *testing.T) {
	common := NewCommon(slog.Default)
	for statements, wantsRoom := range map[int]bool{maxStatements: true, maxKeptStatements + 1: false} {
		call := common.emptyCall(t.Context(), sendBatch, statements)
		call.free()
		if hasRoom := cap(call.statements) >= statements; hasRoom != wantsRoom {
			t.Errorf("after %d statements it has room for %d", statements, cap(call.statements))
		}
	}
}
