package pipeline

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// MaxResult is how many bytes of rows a call may get.
	MaxResult = 16 << 20
	// A larger buffer than this is not kept for the next call.
	maxKept = 256 << 10

	null = math.MaxUint32
)

// A result is a copy of the server's replies to one statement.
type result struct {
	// fields is never written to, so rows may keep it, and the next result may have it too.
	fields   []pgconn.FieldDescription
	formats  []int16
	types    *typeSet
	tag      pgconn.CommandTag
	err      error
	tooLarge bool

	// data has, for each row, a count of values, and then each value after its length.
	data   []byte
	offset int
	values [][]byte // the current row
	// described says that fields belongs to this result.
	described bool
}

// emptied returns an empty result with r's buffers.
func (r *result) emptied() result {
	clear(r.values[:cap(r.values)])
	next := result{fields: r.fields, formats: r.formats, values: r.values[:0]}
	if cap(r.data) <= maxKept {
		next.data = r.data[:0]
	}
	return next
}

// read copies the rows that a kind of call can ask for, and skips the others.
func (r *result) read(reader *pgconn.ResultReader, kind Kind) (err error) {
	if kind != Exec {
		if fields := reader.FieldDescriptions(); !slices.Equal(fields, r.fields) {
			r.fields = slices.Clone(fields)
		}
		r.described = true
		for more := true; more && reader.NextRow(); {
			more = r.add(reader.Values()) && kind == Query
		}
	}
	r.tag, err = reader.Close()
	return err
}

func (r *result) add(row [][]byte) (fits bool) {
	size := 4 + 4*len(row)
	for _, value := range row {
		size += len(value)
	}
	if len(r.data)+size > MaxResult {
		r.data, r.tooLarge = nil, true
		return false
	}
	data := binary.LittleEndian.AppendUint32(slices.Grow(r.data, size), uint32(len(row)))
	for _, value := range row {
		if value == nil {
			data = binary.LittleEndian.AppendUint32(data, null)
		} else {
			data = append(binary.LittleEndian.AppendUint32(data, uint32(len(value))), value...)
		}
	}
	r.data = data
	return true
}

// next moves values to the next row.
func (r *result) next() bool {
	rest := r.data[r.offset:]
	if len(rest) == 0 {
		return false
	}
	count := binary.LittleEndian.Uint32(rest)
	rest, r.values = rest[4:], r.values[:0]
	for range count {
		var value []byte
		size := binary.LittleEndian.Uint32(rest)
		if rest = rest[4:]; size != null {
			value, rest = rest[:size:size], rest[size:]
		}
		r.values = append(r.values, value)
	}
	r.offset = len(r.data) - len(rest)
	return true
}
