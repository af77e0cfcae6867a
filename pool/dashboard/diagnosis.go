package dashboard

const allWell = "Nothing is wrong."

// A diagnosis says in plain words what is wrong, and what to do about it. A healthy
// one with a cause is a remark on something that harms no caller.
type diagnosis struct {
	Level   level  `json:"level"`
	Cause   cause  `json:"cause,omitempty"`
	Summary string `json:"summary"`
	Advice  string `json:"advice,omitempty"`
}

type level int

const (
	healthy level = iota
	warning       // callers are served, but something needs a look
	trouble       // callers fail
)

func (l level) MarshalText() ([]byte, error) {
	return []byte([...]string{healthy: "ok", warning: "warning", trouble: "trouble"}[l]), nil
}

// A cause names a kind of diagnosis, for scripts.
type cause string

const (
	causeClosed     cause = "closed"
	causeBreaker    cause = "breaker"
	causeDials      cause = "dials"
	causeLastDial   cause = "last-dial"
	causeHolds      cause = "holds"
	causeHosts      cause = "hosts"
	causeRecovering cause = "recovering"
	causeDemand     cause = "demand"
	causeLimit      cause = "limit"
	causeGroup      cause = "group"
	causeOpening    cause = "opening"
	causeDeadlines  cause = "deadlines"
	causeBackground cause = "background"
)

// allowsSizing says whether the connections in use, and the queue, are those of the load alone.
func (c cause) allowsSizing() bool {
	return c == "" || c == causeDemand || c == causeLimit || c == causeBackground
}

// isFault says whether the cause is one that a higher limit does not cure, and whose queue says nothing of the right size.
func (c cause) isFault() bool {
	return c == causeBreaker || c == causeDials || c == causeHolds
}
