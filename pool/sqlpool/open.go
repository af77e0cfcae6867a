package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

// Open is [New] for a driver that is registered under driverName, as in [sql.Open].
// If the driver may read part of a URL's password as something else, such as the
// host, its errors in connecting are replaced by one that says so.
func Open(driverName, dataSourceName string, cfg Config) (*Pool, error) {
	connector, err := openConnector(driverName, dataSourceName)
	r := redactor{redact.CheckURL(dataSourceName)}
	if err != nil {
		return nil, r.hidePassword(err)
	}
	p, err := start(connector, r, cfg)
	if err != nil {
		return nil, errors.Join(err, closeConnector(connector))
	}
	return p, nil
}

func openConnector(driverName, dataSourceName string) (driver.Connector, error) {
	// Only a DB can look a driver up. It connects to nothing.
	lookup, err := sql.Open(driverName, dataSourceName)
	if err != nil {
		return nil, err
	}
	registered := lookup.Driver()
	if err := lookup.Close(); err != nil {
		return nil, err
	}
	if opener, ok := registered.(driver.DriverContext); ok {
		return opener.OpenConnector(dataSourceName)
	}
	return nameConnector{registered, dataSourceName}, nil
}

// A nameConnector is the connector of a driver that has none.
type nameConnector struct {
	driver driver.Driver
	name   string
}

func (c nameConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.name) }
func (c nameConnector) Driver() driver.Driver                        { return c.driver }

// A redactor keeps the password out of a driver's errors in connecting.
type redactor struct {
	risk error // It takes the place of every error, unless it is nil.
}

func (r redactor) hidePassword(err error) error {
	if r.risk == nil {
		return redact.MaskError(err)
	}
	return redactedError{redact.Replace(err, r.risk), classify(err)}
}

// A redactedError remembers what kind of dial error it stands for.
type redactedError struct {
	error
	failure pool.DialFailure
}

func (e redactedError) Unwrap() error { return e.error }
