package sqlrows

import (
	"database/sql/driver"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

type decoder func(raw []byte) (driver.Value, error)

// A kind is how the columns of one type reach database/sql.
type kind struct {
	format   int16
	scanType reflect.Type
	plan     func(*pgtype.Map, *pgconn.FieldDescription) decoder
}

// as returns a kind that scans into a T, and converts that. It suggests a Scan to callers.
func as[Scan, T any](format int16, convert func(T) (driver.Value, error)) kind {
	return kind{format, reflect.TypeFor[Scan](), func(types *pgtype.Map, field *pgconn.FieldDescription) decoder {
		var value T
		plan := types.PlanScan(field.DataTypeOID, field.Format, &value)
		return func(raw []byte) (driver.Value, error) {
			if err := plan.Scan(raw, &value); err != nil {
				return nil, err
			}
			return convert(value)
		}
	}}
}

func itself[T bool | int64 | float64 | string | []byte](value T) (driver.Value, error) {
	return value, nil
}

const (
	text   = pgx.TextFormatCode
	binary = pgx.BinaryFormatCode
)

var (
	other    = as[string](text, itself[string])
	document = as[string](text, itself[[]byte])
	id       = as[string](binary, pgtype.Uint32.Value)

	kinds = map[uint32]kind{
		pgtype.BoolOID:        as[bool](binary, itself[bool]),
		pgtype.ByteaOID:       as[[]byte](binary, itself[[]byte]),
		pgtype.Int2OID:        as[int16](binary, itself[int64]),
		pgtype.Int4OID:        as[int32](binary, itself[int64]),
		pgtype.Int8OID:        as[int64](binary, itself[int64]),
		pgtype.Float4OID:      as[float32](binary, func(f float32) (driver.Value, error) { return float64(f), nil }),
		pgtype.Float8OID:      as[float64](binary, itself[float64]),
		pgtype.NumericOID:     as[float64](text, itself[string]),
		pgtype.DateOID:        as[time.Time](binary, pgtype.Date.Value),
		pgtype.TimestampOID:   as[time.Time](binary, pgtype.Timestamp.Value),
		pgtype.TimestamptzOID: as[time.Time](binary, pgtype.Timestamptz.Value),
		pgtype.JSONOID:        document,
		pgtype.JSONBOID:       document,
		pgtype.XMLOID:         document,
		pgtype.OIDOID:         id,
		pgtype.CIDOID:         id,
		pgtype.XIDOID:         id,
	}
)

// Formats is the option that asks for each column in the format in which it is decoded.
var Formats = func() pgx.QueryResultFormatsByOID {
	formats := pgx.QueryResultFormatsByOID{}
	for oid, k := range kinds {
		formats[oid] = k.format
	}
	return formats
}()

func kindOf(oid uint32) kind {
	if k, ok := kinds[oid]; ok {
		return k
	}
	return other
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	return kindOf(r.fields[i].DataTypeOID).scanType
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string {
	oid := r.fields[i].DataTypeOID
	if t, known := r.types.TypeForOID(oid); known {
		return strings.ToUpper(t.Name)
	}
	return strconv.FormatUint(uint64(oid), 10)
}

// The server adds the size of a value's header to the modifier of some types. A negative modifier is none.
const (
	header  = 4
	lowHalf = 1<<16 - 1
	// A time has this many digits after the point by default.
	timeDigits = 6
)

func (r *rows) ColumnTypeLength(i int) (length int64, known bool) {
	modifier := int64(r.fields[i].TypeModifier)
	switch r.fields[i].DataTypeOID {
	case pgtype.VarcharOID, pgtype.BPCharOID:
		length = modifier - header
	case pgtype.VarbitOID, pgtype.TextOID, pgtype.ByteaOID:
		length = modifier
	default:
		return 0, false
	}
	if modifier < 0 {
		length = math.MaxInt64
	}
	return length, true
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, known bool) {
	modifier := int64(r.fields[i].TypeModifier)
	switch r.fields[i].DataTypeOID {
	case pgtype.NumericOID:
		if modifier >= 0 {
			return (modifier - header) >> 16, (modifier - header) & lowHalf, true
		}
	case pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.IntervalOID:
		return 0, min(modifier&lowHalf, timeDigits), true
	}
	return 0, 0, false
}
