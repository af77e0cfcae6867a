package pgxpool

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// This file finds what target_session_attrs asked of a session. pgconn keeps that
// only as the function that checks it.

// targetMetBy returns the target of a new session, if it meets it. Under prefer-standby it need not.
func (c *Config) targetMetBy(conn *pgx.Conn) pgfault.Target {
	if !pgfault.ReadOnly(conn.PgConn()) {
		return pgfault.NoTarget
	}
	validate := conn.Config().ValidateConnect
	if c.New2Options != nil {
		validate = c.source.validator()
	}
	target := targetOf(validate)
	if target.Misses(conn.PgConn()) {
		return pgfault.NoTarget
	}
	return target
}

func targetOf(validate pgconn.ValidateConnectFunc) pgfault.Target {
	is := func(known pgconn.ValidateConnectFunc) bool {
		return reflect.ValueOf(validate).Pointer() == reflect.ValueOf(known).Pointer()
	}
	switch {
	case is(pgconn.ValidateConnectTargetSessionAttrsStandby), is(pgconn.ValidateConnectTargetSessionAttrsPreferStandby):
		return pgfault.StandbyTarget
	case is(pgconn.ValidateConnectTargetSessionAttrsReadOnly):
		return pgfault.ReadOnlyTarget
	}
	return pgfault.NoTarget
}

var keywordEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// validator is for New2, whose connections keep no such function. It has pgconn's other
// parser look for the setting in the string, the service file and the environment.
func (s source) validator() pgconn.ValidateConnectFunc {
	settings := []string{"sslmode=disable"} // The parser then needs no certificate.
	for _, p := range s.pairs {
		switch p.key {
		case "target_session_attrs", "service", "servicefile":
			settings = append(settings, fmt.Sprintf("%s='%s'", p.key, keywordEscapes.Replace(p.value)))
		}
	}
	config, err := pgconn.ParseConfig(strings.Join(settings, " "))
	if err != nil {
		return nil
	}
	return config.ValidateConnect
}
