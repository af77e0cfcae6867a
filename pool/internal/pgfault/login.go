package pgfault

import (
	"slices"
	"strings"

	"github.com/tidemark-pool/tidemark/pool"
)

// An outcome is what the failure of one attempt, at one address and in one TLS mode, says about
// the whole dial. Of several attempts, the one with the highest outcome decides.
type outcome int

const (
	// wayClosed is for good, but only at this address or in this TLS mode, as by pg_hba.conf.
	wayClosed outcome = iota
	// mayPass is any failure that is not known to last.
	mayPass
	// loginWrong would be the same on every way: a password, a name or a setting is wrong.
	loginWrong
	// serverFull means that the server works, but has no room.
	serverFull
)

// Classify sorts a dial error, which is not nil, for the pool.
func Classify(err error) pool.DialFailure {
	highest := wayClosed
	for _, attempt := range attempts(err) {
		highest = max(highest, outcomeOf(attempt))
	}
	switch highest {
	case serverFull:
		return pool.DialServerFull
	case mayPass:
		return pool.DialTransient
	default:
		return pool.DialPermanent
	}
}

// attempts returns the error of each attempt that a dial made. errors.As would stop at the first.
func attempts(err error) (all []error) {
	switch wrapper := err.(type) { //nolint:errorlint // This is the unwrapping.
	case serverError:
	case interface{ Unwrap() error }:
		if inner := wrapper.Unwrap(); inner != nil {
			all = attempts(inner)
		}
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			all = append(all, attempts(inner)...)
		}
	}
	if len(all) == 0 {
		return []error{err}
	}
	return all
}

func outcomeOf(err error) outcome {
	if refusal, ok := err.(serverError); ok { //nolint:errorlint // attempts has unwrapped it
		return outcomeOfRefusal(refusal)
	}
	if says(err, clientObjections...) {
		return wayClosed
	}
	return mayPass
}

// clientObjections are the errors of pgconn and crypto/tls for a server that does not offer what
// the settings demand, or that does not accept the client's certificate. Most have no type of their own.
var clientObjections = []string{
	"server refused tls connection",
	"server refused or sent invalid tls negotiation response", // the same from Connect2
	"x509: ",
	"tls: bad certificate", "tls: certificate required", "tls: expired certificate", "tls: revoked certificate",
	"tls: unknown certificate", "tls: unsupported certificate", "tls: protocol version not supported",
	"server did not request an ssl certificate", "without a valid ssl certificate", // sslcertmode
	"authentication method requirement", // require_auth
	"channel binding required",
	"server protocol version too low",
}

// lastingStates are the SQLSTATEs, and classes of them, of a login that no retry will mend.
// A database that is closed to connections (55000) is not among them: that is done for maintenance.
var lastingStates = []string{
	"0A",    // an unsupported protocol version or encoding
	"22",    // a bad value of a setting, such as statement_timeout, timezone or role
	"25001", // a setting that is for one transaction
	"28",    // a wrong password
	"3D",    // a missing database
	"3F",    // a missing schema
	"42",    // a missing privilege, an unknown setting, or bad syntax in options
	"55P02", // a setting that no session can change
	"58P01", // a missing library to preload
	"P0",    // an exception from a login trigger
}

func outcomeOfRefusal(err serverError) outcome {
	state := err.SQLState()
	switch {
	case state == "53300": // too many connections
		return serverFull
	case state == "08P01", state == "XX000":
		return outcomeOfPoolersRefusal(err)
	case state == "28000" && routine(err) != "InitializeSessionUserId": // by pg_hba.conf, not for the role itself
		return wayClosed
	case refusedByStandby(err): // of a statement that checks or sets up the session
		return mayPass
	case slices.ContainsFunc(lastingStates, func(lasting string) bool { return strings.HasPrefix(state, lasting) }):
		return loginWrong
	}
	return mayPass
}

// PgBouncer gives its refusals the SQLSTATE 08P01, and Supavisor XX000, so only the text tells them
// apart. PgBouncer also passes on the server's refusals of its own login under that code.
var (
	poolerFull = []string{
		"no more connections allowed", "client connections exceeded", "max client connections reached", "max clients reached",
		"too many clients", "too many connections", "remaining connection slots",
	}
	poolerWayClosed = []string{
		"ssl required", "login rejected", "no authentication method", "certificate authentication failed",
		"pg_hba.conf", "channel binding",
	}
	poolerLoginWrong = []string{
		"authentication failed", "empty password", "wrong password type", "password too long", "invalid sasl",
		"no such user", "user not found", "no username", "username too long", "not permitted to log in",
		"no such database", "does not exist", "permission denied",
		"not allowed", // to the admin console
		"startup parameter", "invalid value for parameter", "unrecognized configuration parameter",
		"bad packet header", // an unknown protocol version
		"bouncer config error",
	}
)

func outcomeOfPoolersRefusal(err serverError) outcome {
	switch {
	case says(err, poolerFull...):
		return serverFull
	case says(err, poolerWayClosed...):
		return wayClosed
	case says(err, poolerLoginWrong...):
		return loginWrong
	}
	return mayPass
}
