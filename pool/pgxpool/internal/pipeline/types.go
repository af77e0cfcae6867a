package pipeline

import (
	"maps"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidemark-pool/tidemark/ring"
)

// So many scanners are kept for each connection. Most are in use only for an instant.
const spareScanners = 16

// A typeSet is what was registered on a connection at one moment. It never changes, and
// makes the private type maps with which callers scan.
//
// A pgtype.Map writes to itself as it is used, and so does the codec of an enum. The
// connection's own map therefore cannot serve a caller once the connection has moved on.
type typeSet struct {
	types        map[uint32]*pgtype.Type
	defaultTypes map[reflect.Type]string
	wrapEncode   []pgtype.TryWrapEncodePlanFunc
	wrapScan     []pgtype.TryWrapScanPlanFunc

	// stateful has the types whose codec is a program's own, and might write to itself.
	stateful map[uint32]bool
	index    map[reflect.Type]*pgtype.Type // see privates.typeIndex
	spare    *ring.Ring[*scanner]
}

// A scanner is a private type map, and its plans for the columns of one result.
type scanner struct {
	*pgtype.Map
	plans []columnPlan
}

type columnPlan struct {
	pgtype.ScanPlan
	target reflect.Type
}

// currentTypes returns the connection's typeSet, which it makes anew after a registration.
func (c *Conn) currentTypes() *typeSet {
	m := c.conn.TypeMap()
	if s := c.typeSet; s != nil && len(s.wrapScan) == len(m.TryWrapScanPlanFuncs) &&
		reflect.ValueOf(s.index).UnsafePointer() == reflect.ValueOf(*c.typeIndex).UnsafePointer() {
		return s
	}
	m.TypeForValue(nil) // builds the index
	s := &typeSet{
		types: map[uint32]*pgtype.Type{}, defaultTypes: maps.Clone(*c.defaultTypes),
		wrapEncode: slices.Clone(m.TryWrapEncodePlanFuncs), wrapScan: slices.Clone(m.TryWrapScanPlanFuncs),
		stateful: map[uint32]bool{}, index: *c.typeIndex, spare: ring.New[*scanner](spareScanners),
	}
	for oid, t := range *c.types {
		var private bool
		if s.types[oid], private = copyType(t); !private {
			s.stateful[oid] = true
		}
	}
	c.typeSet = s
	return s
}

// canScan reports whether a private map can scan these columns without sharing any state.
func (s *typeSet) canScan(m *pgtype.Map, fields []pgconn.FieldDescription) bool {
	return !slices.ContainsFunc(fields, func(f pgconn.FieldDescription) bool { return s.mayUseState(m, f.DataTypeOID) })
}

// mayUseState errs towards yes: a container looks its elements up in the map, and an
// unknown type is scanned by whatever codec suits the destination.
func (s *typeSet) mayUseState(m *pgtype.Map, oid uint32) bool {
	t, known := m.TypeForOID(oid)
	if !known || s.stateful[oid] {
		return true
	}
	switch t.Codec.(type) {
	case *pgtype.ArrayCodec, *pgtype.RangeCodec, *pgtype.MultirangeCodec, *pgtype.CompositeCodec, pgtype.RecordCodec, *pgtype.RecordCodec:
		return true
	}
	return false
}

func (s *typeSet) takeScanner() *scanner {
	if sc, ok := s.spare.Pop(); ok {
		return sc
	}
	m := pgtype.NewMap()
	m.TryWrapEncodePlanFuncs, m.TryWrapScanPlanFuncs = slices.Clone(s.wrapEncode), slices.Clone(s.wrapScan)
	for _, t := range s.types {
		t, _ = copyType(t)
		m.RegisterType(t)
	}
	for t, name := range s.defaultTypes {
		if t != nil {
			m.RegisterDefaultPgType(reflect.Zero(t).Interface(), name)
		}
	}
	return &scanner{Map: m}
}

func (s *typeSet) putScanner(sc *scanner) {
	clear(sc.plans)
	s.spare.Push(sc)
}

// copyType returns a copy of t, and whether that shares no state with t.
func copyType(t *pgtype.Type) (_ *pgtype.Type, private bool) {
	if t == nil {
		return nil, true
	}
	codec, private := copyCodec(t.Codec)
	return &pgtype.Type{Name: t.Name, OID: t.OID, Codec: codec}, private
}

func copyCodec(codec pgtype.Codec) (_ pgtype.Codec, private bool) {
	switch c := codec.(type) {
	case *pgtype.EnumCodec:
		return new(pgtype.EnumCodec), true
	case *pgtype.ArrayCodec:
		array := *c
		array.ElementType, private = copyType(c.ElementType)
		return &array, private
	case *pgtype.RangeCodec:
		element, private := copyType(c.ElementType)
		return &pgtype.RangeCodec{ElementType: element}, private
	case *pgtype.MultirangeCodec:
		element, private := copyType(c.ElementType)
		return &pgtype.MultirangeCodec{ElementType: element}, private
	case *pgtype.TextFormatOnlyCodec:
		inner, private := copyCodec(c.Codec)
		return &pgtype.TextFormatOnlyCodec{Codec: inner}, private
	case *pgtype.CompositeCodec:
		fields, all := slices.Clone(c.Fields), true
		for i := range fields {
			fields[i].Type, private = copyType(fields[i].Type)
			all = all && private
		}
		return &pgtype.CompositeCodec{Fields: fields}, all
	case *pgtype.JSONCodec, *pgtype.JSONBCodec, *pgtype.XMLCodec, *pgtype.TimestampCodec, *pgtype.TimestamptzCodec:
		return codec, true // they hold only settings
	}
	t := reflect.TypeOf(codec)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return codec, t.Size() == 0
}
