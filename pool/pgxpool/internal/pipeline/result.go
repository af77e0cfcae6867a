package pipeline

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// maxHeld bounds the results that a pool's callers hold in memory. Past it nothing new is
	// shared or copied. See TestPipelinedResultsHaveOneBoundForThePool.
	maxHeld = 32 << 20
	// Text whose result is larger than this runs alone, and its rows stream.
	largeResult = 256 << 10
	// A result up to this size costs less than its caller's stack, and is not counted.
	smallResult = 2 << 10

	maxSize = math.MaxInt
	null    = math.MaxUint32
)

// A result is a copy of the server's reply to one statement.
type result struct {
	// fields is never written to, so rows may keep it, and the next result may have it too.
	fields []pgconn.FieldDescription
	// described says that the reply has begun without an error, and that fields belongs to it.
	described bool
	tag       pgconn.CommandTag
	err       error

	// data has, for each row, a count of values, and then each value after its length.
	data   []byte
	offset int
	values [][]byte // the row that next returned last
}

func (r *result) empty() {
	clear(r.values[:cap(r.values)])
	*r = result{fields: r.fields, values: r.values[:0]}
}

// open starts on the pipeline's next reply. It returns nil if that is an error.
func (r *result) open(p *pgconn.Pipeline) *pgconn.ResultReader {
	reader, err := nextReader(p)
	if err != nil {
		r.err = err
		return nil
	}
	r.described = true
	if !slices.Equal(reader.FieldDescriptions(), r.fields) {
		r.fields = slices.Clone(reader.FieldDescriptions())
	}
	return reader
}

func nextReader(p *pgconn.Pipeline) (*pgconn.ResultReader, error) {
	reply, err := p.GetResults()
	if err != nil {
		return nil, err
	}
	reader, ok := reply.(*pgconn.ResultReader)
	if !ok {
		return nil, errOutOfStep
	}
	return reader, nil
}

// copyRows copies the rows that the call can ask for. It returns false if it has
// stopped at a row, the reader's present one, that would take the call past so many bytes.
func (c *Call) copyRows(r *result, reader *pgconn.ResultReader, most int) (all bool) {
	for c.kind != Exec && reader.NextRow() {
		row := reader.Values()
		size := 4 + 4*len(row)
		for _, value := range row {
			size += len(value)
		}
		if size > most-c.size {
			return false
		}
		c.size += size
		s := c.ownScanner()
		s.copied = appendRow(s.copied, row, size)
		r.data = s.copied[len(s.copied)-len(r.data)-size:]
		if c.kind == QueryRow {
			break
		}
	}
	return true
}

func appendRow(data []byte, row [][]byte, size int) []byte {
	data = binary.LittleEndian.AppendUint32(slices.Grow(data, size), uint32(len(row)))
	for _, value := range row {
		if value == nil {
			data = binary.LittleEndian.AppendUint32(data, null)
		} else {
			data = append(binary.LittleEndian.AppendUint32(data, uint32(len(value))), value...)
		}
	}
	return data
}

// next returns the next row that was copied.
func (r *result) next() (row [][]byte, ok bool) {
	rest := r.data[r.offset:]
	if len(rest) == 0 {
		return nil, false
	}
	count := binary.LittleEndian.Uint32(rest)
	rest, r.values = rest[4:], r.values[:0]
	for range count {
		var value []byte
		size := binary.LittleEndian.Uint32(rest)
		rest = rest[4:]
		if size != null {
			value, rest = rest[:size:size], rest[size:]
		}
		r.values = append(r.values, value)
	}
	r.offset = len(r.data) - len(rest)
	return r.values, true
}

// keepResults readies what was copied from conn for a caller who scans it after conn has moved on.
// If the rows need conn's own type map, conn stays out of the pool until the call ends.
func (c *Call) keepResults(conn *Conn) {
	c.countMemory()
	if c.kind == Exec {
		return
	}
	for i := range c.statements {
		s := &c.statements[i]
		if len(s.data) > 0 && !c.scanner.adopt(conn.conn.TypeMap(), s.fields) && !c.keeps {
			c.keep(conn)
		}
	}
}

func (c *Call) countMemory() {
	if c.size > smallResult {
		c.held = c.size
		c.common.held.Add(int64(c.held))
	}
}

func (c *Call) keep(conn *Conn) {
	c.lender, c.keeps = conn, true
	conn.users.Add(1)
}

// dropResults gives up all that the call's results hold.
func (c *Call) dropResults() {
	for i := range c.statements {
		c.statements[i].empty()
	}
	if c.scanner != nil {
		c.scanner.copied = c.scanner.copied[:0]
	}
	if c.held > 0 {
		c.common.held.Add(-int64(c.held))
	}
	lender, keeps := c.lender, c.keeps
	c.err, c.size, c.held = nil, 0, 0
	c.lender, c.keeps = nil, false
	if keeps {
		lender.done()
	}
}
