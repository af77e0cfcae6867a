package sqlhandle

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
)

// This file passes statements on to the driver.

func (h *handle) Ping(ctx context.Context) error {
	c, err := h.enter(ctx)
	if err != nil {
		return err
	}
	return h.leave(c.Ping(ctx))
}

// CheckNamedValue lets every argument through: see convertArguments.
func (*handle) CheckNamedValue(*driver.NamedValue) error { return nil }

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	c, err := h.enterDirectly(ctx, query)
	if err != nil {
		return nil, err
	}
	result, err := execDirectly(ctx, c.Raw, query, args)
	return h.executed(result, err)
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c, err := h.enterDirectly(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := queryDirectly(ctx, c.Raw, query, args)
	return h.queried(rows, err)
}

// enterDirectly begins a statement that was not prepared.
func (h *handle) enterDirectly(ctx context.Context, query string) (*Conn, error) {
	c, err := h.enter(ctx)
	if err == nil {
		h.noteStatement(query)
		h.closeForeign(query, newest)
	}
	return c, err
}

func (h *handle) executed(result driver.Result, err error) (driver.Result, error) {
	h.shared = true
	if err = h.finished(err); err != nil {
		return nil, err
	}
	return result, nil
}

// finished is leave for a statement that has run to its end.
func (h *handle) finished(err error) error {
	if err = h.leave(err); h.skipped || !h.needsCheck() {
		return err
	}
	return cmp.Or(err, h.check(h.ctx))
}

func (h *handle) queried(rows driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, h.finished(err)
	}
	h.setInCall(false)
	if !h.needsCheck() {
		return rows, nil
	}
	checked := &checkedRows{Rows: rows, handle: h}
	if len(rows.Columns()) > 0 || checked.HasNextResultSet() {
		return checked, nil
	}
	// A caller who has no columns to read may not look at Close's error, so the rows are
	// closed here. Some drivers run the statement only in Next.
	empty := new(emptyRows)
	for err = rows.Next(nil); err == nil; err = rows.Next(nil) {
		empty.left++
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err = cmp.Or(err, checked.Close()); err != nil {
		return nil, final(err)
	}
	return empty, nil
}
