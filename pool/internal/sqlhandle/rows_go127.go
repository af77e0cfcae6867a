//go:build go1.27

package sqlhandle

import "database/sql/driver"

var _ driver.RowsColumnScanner = scanningRows{}

func (r scanningRows) ScanColumn(ctx driver.ScanContext, i int, dest any) error {
	return r.Rows.(driver.RowsColumnScanner).ScanColumn(ctx, i, dest)
}
