package overlay

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	schedPath  = module + "/fuzz/explore/sched"
	schedAlias = "_sched"
)

// swapped lists the names that package sched stands in for. Nil means all of a
// package's, so that one without a stand-in fails the build instead of hiding steps.
var swapped = map[string][]string{
	"sync/atomic":                   nil,
	"sync":                          nil,
	"time":                          {"Now", "Since", "Until", "AfterFunc", "Timer", "Sleep"},
	"context":                       {"WithCancel", "WithTimeout", "WithDeadline", "AfterFunc"},
	"runtime":                       {"Gosched"},
	"math/rand/v2":                  nil,
	"go.uber.org/atomic":            nil,
	"github.com/puzpuzpuz/xsync/v3": nil,
}

func standIn(pkg, name string) string {
	if pkg == "context" && name == "AfterFunc" {
		name = "AfterContext" // the name is package time's
	}
	return schedAlias + "." + name
}

type splice struct {
	from, to token.Pos
	text     string
}

// rewrite swaps in the stand-ins. Every line keeps its number, so that a replay
// points into the shipped files.
func rewrite(name, source string) (string, error) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, name, source, parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	splices, err := swapGoStatements(fset, file, starter(name))
	if err != nil {
		return "", err
	}
	for _, spec := range file.Imports {
		splices = append(splices, swapImport(file, spec)...)
	}
	if len(splices) > 0 {
		splices = append(splices, splice{file.Name.End(), file.Name.End(), fmt.Sprintf("; import %s %q", schedAlias, schedPath)})
	}
	slices.SortFunc(splices, func(a, b splice) int { return int(b.from - a.from) })
	for _, s := range splices {
		source = source[:s.from-file.FileStart] + s.text + source[s.to-file.FileStart:]
	}
	return source, nil
}

// starter names what replaces a file's go statements. Those of package notify only deliver events.
func starter(name string) string {
	if path.Dir(name) == "internal/notify" {
		return schedAlias + ".GoAside("
	}
	return schedAlias + ".Go("
}

func swapGoStatements(fset *token.FileSet, file *ast.File, with string) (splices []splice, err error) {
	for node := range ast.Preorder(file) {
		if g, ok := node.(*ast.GoStmt); ok {
			if len(g.Call.Args) > 0 {
				return nil, fmt.Errorf("%v: a go statement with arguments cannot be explored", fset.Position(g.Go))
			}
			splices = append(splices,
				splice{g.Go, g.Go + token.Pos(len("go")), with},
				splice{g.Call.Lparen, g.Call.Rparen, ""})
		}
	}
	return splices, nil
}

func swapImport(file *ast.File, spec *ast.ImportSpec) (splices []splice) {
	imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
	names, ok := swapped[imported]
	if !ok {
		return nil
	}
	local := localName(spec)
	stillUsed := false
	for node := range ast.Preorder(file) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok {
			continue
		}
		if x, ok := selector.X.(*ast.Ident); !ok || x.Name != local {
			continue
		}
		if names == nil || slices.Contains(names, selector.Sel.Name) {
			splices = append(splices, splice{selector.Pos(), selector.End(), standIn(local, selector.Sel.Name)})
		} else {
			stillUsed = true
		}
	}
	if len(splices) > 0 && !stillUsed {
		splices = append(splices, splice{spec.Pos(), spec.Path.Pos(), "_ "})
	}
	return splices
}

// localName returns the name by which a file refers to an import.
func localName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	imported, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
	return path.Base(strings.TrimSuffix(strings.TrimSuffix(imported, "/v2"), "/v3"))
}
