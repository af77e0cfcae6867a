package overlay

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"
)

// unexplored lists the concurrent code that no scenario runs, each with the
// reason. A key is a file, or a file and one of its functions.
var unexplored = map[string]string{
	"pool/retry.go pause":  "it only sleeps, and shares nothing while it does",
	"wm/controller.go Run": "a pool calls Step from a timer of its own",
}

// noStandIn lists the names that wait or start goroutines, in packages that are swapped only in part.
var noStandIn = map[string][]string{
	"time":    {"After", "Tick", "NewTimer", "NewTicker"},
	"context": {"WithCancelCause", "WithTimeoutCause", "WithDeadlineCause"},
	"runtime": {"SetFinalizer", "AddCleanup"},
}

// checkRewritten fails if a rewritten file still has concurrency that the
// scheduler cannot see. The search would pass over its races and report none.
func checkRewritten(name, source string) error {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, name, source, parser.SkipObjectResolution|parser.ParseComments)
	if err != nil {
		return err
	}
	refuse := func(node ast.Node, what string) error {
		return fmt.Errorf("%v: the explorer cannot rewrite %s: give it a stand-in, or list it as unexplored", fset.Position(node.Pos()), what)
	}
	hidden := map[string][]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
		if strings.HasPrefix(imported, "golang.org/x/sync/") {
			return refuse(spec, imported)
		}
		hidden[localName(spec)] = noStandIn[imported]
	}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if strings.HasPrefix(comment.Text, "//go:linkname") {
				return refuse(comment, "a link to the runtime")
			}
		}
	}
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && unexplored[name+" "+f.Name.Name] != "" {
			continue
		}
		for node := range ast.Preorder(decl) {
			if what := concurrency(node, hidden); what != "" {
				return refuse(node, what)
			}
		}
	}
	return nil
}

// concurrency names what node does behind the scheduler's back, if anything.
func concurrency(node ast.Node, hidden map[string][]string) string {
	switch n := node.(type) {
	case *ast.SelectStmt, *ast.SendStmt:
		return "a channel operation"
	case *ast.UnaryExpr:
		if n.Op == token.ARROW {
			return "a channel operation"
		}
	case *ast.ChanType:
		// A channel that can only be received from is a context's Done, on its way to a stand-in.
		if n.Dir != ast.RECV {
			return "a channel"
		}
	case *ast.SelectorExpr:
		if x, ok := n.X.(*ast.Ident); ok && slices.Contains(hidden[x.Name], n.Sel.Name) {
			return x.Name + "." + n.Sel.Name
		}
	}
	return ""
}
