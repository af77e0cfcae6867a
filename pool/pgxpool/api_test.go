package pgxpool_test

import (
	"context"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	osexec "os/exec"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/contract"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const (
	theirPath = "github.com/jackc/pgx/v5/pgxpool"
	ourPath   = "github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestHasAllThatPgxExports(t *testing.T) {
	t.Parallel()
	theirs, ours := exported(t, theirPath), exported(t, ourPath)
	if theirs["Pool.Acquire"] == "" || theirs["Config.MaxConns"] == "" {
		t.Fatalf("methods or fields are missing from %v", theirs)
	}
	for name, want := range theirs {
		equal(t, name, ours[name], want)
	}
}

// exported returns the type of each exported name, field and method of a package.
func exported(t *testing.T, path string) map[string]string {
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := osexec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	}).Import(path)
	ok(t, err)

	api := map[string]string{}
	add := func(prefix string, o types.Object) {
		if o.Exported() {
			api[prefix+o.Name()] = describe(o.Type())
		}
	}
	for _, name := range pkg.Scope().Names() {
		o := pkg.Scope().Lookup(name)
		add("", o)
		if _, isType := o.(*types.TypeName); !isType || !o.Exported() {
			continue
		}
		for prefix, receiver := range map[string]types.Type{"value:": o.Type(), "": types.NewPointer(o.Type())} {
			for method := range types.NewMethodSet(receiver).Methods() {
				add(prefix+name+".", method.Obj())
			}
		}
		switch u := o.Type().Underlying().(type) {
		case *types.Struct:
			for field := range u.Fields() {
				add(name+".", field)
			}
		case *types.Interface:
			api[name+" methods"] = strings.Repeat("m", u.NumMethods()) // one more would drop implementers
		}
	}
	return api
}

// describe leaves out the names of parameters, and which of the two packages a type is from.
func describe(t types.Type) string {
	if f, isFunc := t.(*types.Signature); isFunc {
		text := "func"
		for _, tuple := range []*types.Tuple{f.Params(), f.Results()} {
			text += "("
			for v := range tuple.Variables() {
				text += describe(v.Type()) + ","
			}
			text += ")"
		}
		if f.Variadic() {
			text += "..."
		}
		return text
	}
	return strings.ReplaceAll(types.TypeString(t, nil), theirPath, ourPath)
}

func TestWatermarkContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T, s contract.Sizes) contract.Pool {
		p := open(t, postgres.DSN(), func(c *pgxpool.Config) {
			c.MaxConns, c.MaxCapacity, c.MinIdleConns = int32(s.MaxConns), int32(s.MaxCapacity), int32(s.MinIdle)
		})
		return contract.Pool{Watermarker: p, Close: p.Close, Acquire: func(ctx context.Context) (func(), error) {
			c, err := p.Acquire(ctx)
			if err != nil {
				return nil, err
			}
			return c.Release, nil
		}}
	})
}
