package pgxpool

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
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

// canMeetTarget tries a connection, with the values of one context and until the other ends.
func (d *dialer) canMeetTarget(values, running context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(values), cmp.Or(d.timeout, defaultConnectTimeout))
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	opened, err := d.connect(ctx, d.owner.recovery, func(monitor.Hooks) {})
	if err != nil {
		return false
	}
	conn := opened.(*stdlib.Conn).Conn()
	defer pgfault.Close(conn.PgConn(), d.owner.recovery.Grace())
	return d.owner.config.targetMetBy(conn) != pgfault.NoTarget
}

func targetOf(validate pgconn.ValidateConnectFunc) pgfault.Target {
	switch {
	case isOneOf(validate, pgconn.ValidateConnectTargetSessionAttrsStandby, pgconn.ValidateConnectTargetSessionAttrsPreferStandby):
		return pgfault.StandbyTarget
	case isOneOf(validate, pgconn.ValidateConnectTargetSessionAttrsReadOnly):
		return pgfault.ReadOnlyTarget
	}
	return pgfault.NoTarget
}

// isTargetCheck reports whether validate comes from target_session_attrs, and is not the program's own.
func isTargetCheck(validate pgconn.ValidateConnectFunc) bool {
	return targetOf(validate) != pgfault.NoTarget ||
		isOneOf(validate, pgconn.ValidateConnectTargetSessionAttrsPrimary, pgconn.ValidateConnectTargetSessionAttrsReadWrite)
}

func isOneOf(validate pgconn.ValidateConnectFunc, known ...pgconn.ValidateConnectFunc) bool {
	return slices.ContainsFunc(known, func(f pgconn.ValidateConnectFunc) bool {
		return reflect.ValueOf(validate).Pointer() == reflect.ValueOf(f).Pointer()
	})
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
