package sqlhandle

import (
	"path"
	"regexp"
	"runtime"
	"strings"

	"github.com/puzpuzpuz/xsync/v3"
)

// database/sql makes the same driver calls for things that a pool must tell apart:
// a new Prepare from an old Stmt on another handle, DB.Exec from Conn.Exec, a
// caller's Connect from its own. Only the call stack shows which it is. This file
// reads the stack, off the usual path, and relies on exported names alone.

// A method is the part of database/sql's API that a driver call serves.
type method uint8

const (
	byOther      method = iota // a method of Conn or Tx, or something unknown
	byBackground               // a goroutine of database/sql's own
	byDBCall                   // DB.ExecContext or DB.QueryContext
	byDBPrepare                // DB.PrepareContext
	byDBConn                   // DB.Conn
	byStmt                     // a use of an existing Stmt
)

var methods = map[string]method{
	"(*DB).ExecContext":    byDBCall,
	"(*DB).QueryContext":   byDBCall,
	"(*DB).PrepareContext": byDBPrepare,
	"(*DB).Conn":           byDBConn,
	"(*Stmt).ExecContext":  byStmt,
	"(*Stmt).QueryContext": byStmt,
	"(*Tx).StmtContext":    byStmt,
}

// A stack is deep enough to reach the exported method from any driver call.
type stack [16]uintptr

var (
	knownStacks    = xsync.NewMapOf[stack, method]()
	exportedMethod = regexp.MustCompile(`\(\*(?:DB|Conn|Tx|Stmt)\)\.[A-Z]\w*`)
)

// caller returns the method that the present driver call serves.
func caller() method {
	var s stack
	runtime.Callers(2, s[:])
	m, known := knownStacks.Load(s)
	if !known {
		m = readStack(s)
		knownStacks.Store(s, m)
	}
	return m
}

func readStack(s stack) method {
	inSQL := false
	for frames, more := runtime.CallersFrames(s[:]), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.goexit" && inSQL {
			return byBackground
		}
		// The file says whose code it is. The name of a closure that was inlined begins with its caller's.
		inSQL = strings.HasSuffix(path.Dir(frame.File), "database/sql")
		if names := exportedMethod.FindAllString(frame.Function, -1); inSQL && names != nil {
			return methods[names[len(names)-1]]
		}
	}
	return byOther
}
