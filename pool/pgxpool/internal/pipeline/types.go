package pipeline

import (
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A scanner is what a call needs to read its rows: their copy, a type map of its own, and the plans for one result.
//
// A connection's map cannot serve a caller once the connection has moved on: its next borrower may
// register types, and the codec of an enum writes to itself as it scans.
type scanner struct {
	types   *pgtype.Map
	adopted map[uint32]*pgtype.Type // what each registration in types was made from
	copied  []byte                  // the rows of all the call's results
	plans   []columnPlan
}

type columnPlan struct {
	pgtype.ScanPlan
	target reflect.Type
}

func (c *Call) ownScanner() *scanner {
	if c.scanner == nil {
		c.scanner, _ = c.common.scanners.Get().(*scanner)
	}
	if c.scanner == nil {
		c.scanner = &scanner{types: pgtype.NewMap(), adopted: map[uint32]*pgtype.Type{}}
	}
	return c.scanner
}

// adopt makes the scanner treat these columns as a connection's map does, and reports whether it could.
func (s *scanner) adopt(from *pgtype.Map, fields []pgconn.FieldDescription) bool {
	own := s.types
	own.TryWrapScanPlanFuncs = append(own.TryWrapScanPlanFuncs[:0], from.TryWrapScanPlanFuncs...)
	own.TryWrapEncodePlanFuncs = append(own.TryWrapEncodePlanFuncs[:0], from.TryWrapEncodePlanFuncs...)
	all := true
	for i := range fields {
		all = s.adoptType(from, fields[i].DataTypeOID) && all
	}
	return all
}

func (s *scanner) adoptType(from *pgtype.Map, oid uint32) bool {
	t, known := from.TypeForOID(oid)
	// The codec for an unknown type depends on RegisterDefaultPgType, whose effect cannot be copied.
	if !known || !s.adoptParts(from, t.Codec) {
		return false
	}
	if s.adopted[oid] != t {
		s.types.RegisterType(withOwnEnums(t))
		s.adopted[oid] = t
	}
	return true
}

// adoptParts adopts the types that a codec looks up in the map. It returns false if those are
// not known in advance, or if the codec may write to itself.
func (s *scanner) adoptParts(from *pgtype.Map, codec pgtype.Codec) bool {
	switch c := codec.(type) {
	case *pgtype.ArrayCodec: // It tries its own element type before the map's.
		return s.adoptParts(from, c.ElementType.Codec) && s.adoptType(from, c.ElementType.OID)
	case *pgtype.RangeCodec:
		return s.adoptType(from, c.ElementType.OID)
	case *pgtype.MultirangeCodec:
		return s.adoptType(from, c.ElementType.OID)
	case *pgtype.CompositeCodec:
		for _, field := range c.Fields {
			if !s.adoptType(from, field.Type.OID) {
				return false
			}
		}
		return true
	case pgtype.RecordCodec, *pgtype.RecordCodec:
		return false
	case *pgtype.EnumCodec:
		return true // The scanner gets one of its own.
	case *pgtype.JSONCodec, *pgtype.JSONBCodec, *pgtype.XMLCodec, *pgtype.TimestampCodec, *pgtype.TimestamptzCodec:
		return true // They hold only settings.
	case *pgtype.TextFormatOnlyCodec:
		return hasNoState(c.Codec)
	}
	return hasNoState(codec)
}

// withOwnEnums returns a copy of t that shares no enum's codec with it.
func withOwnEnums(t *pgtype.Type) *pgtype.Type {
	own := *t
	switch c := t.Codec.(type) {
	case *pgtype.EnumCodec:
		own.Codec = new(pgtype.EnumCodec)
	case *pgtype.ArrayCodec:
		array := *c
		array.ElementType, own.Codec = withOwnEnums(c.ElementType), &array
	case *pgtype.RangeCodec:
		own.Codec = &pgtype.RangeCodec{ElementType: withOwnEnums(c.ElementType)}
	case *pgtype.MultirangeCodec:
		own.Codec = &pgtype.MultirangeCodec{ElementType: withOwnEnums(c.ElementType)}
	case *pgtype.CompositeCodec:
		fields := slices.Clone(c.Fields)
		for i := range fields {
			fields[i].Type = withOwnEnums(fields[i].Type)
		}
		own.Codec = &pgtype.CompositeCodec{Fields: fields}
	}
	return &own
}

func hasNoState(codec pgtype.Codec) bool {
	t := reflect.TypeOf(codec)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Size() == 0
}
