package metrics

// A Metric is one row of the table. Its name and unit are in OpenTelemetry's form.
type Metric struct {
	Kind                    Kind
	Name, Unit, Description string
	// Keys are the labels that its series may have, besides [PoolKey], which all have.
	Keys []Key
}

// A Kind says how a metric's values behave.
type Kind int

// The kinds. All but Durations are read at each collection.
const (
	Counter    Kind = iota // a count since the pool began
	Level                  // a count that goes up and down, and adds up over pools
	Gauge                  // a count that does not add up
	FloatGauge             // a ratio or a time
	Durations              // a histogram, which is told of each measurement
)

// A Key is the name of a label.
type Key string

// PoolKey is the label that has the pool's name.
const PoolKey Key = "db.client.connection.pool.name"

const (
	connectionStateKey Key = "db.client.connection.state"
	breakerStateKey    Key = "tidemark.state"
	hostKey            Key = "tidemark.host"
	markKey            Key = "tidemark.mark"
	modeKey            Key = "tidemark.mode"
	priorityKey        Key = "tidemark.priority"
	reasonKey          Key = "tidemark.reason"
	roleKey            Key = "tidemark.role"
	routeKey           Key = "tidemark.route"
)

// Table lists every metric. It must not be changed.
var Table []*Metric

func define(kind Kind, name, unit, description string, keys ...Key) *Metric {
	m := &Metric{kind, name, unit, description, keys}
	Table = append(Table, m)
	return m
}

// The names and units of these are those of OpenTelemetry's semantic conventions, version 1.43.0.
var (
	connections = define(Level, "db.client.connection.count", "{connection}",
		"Open connections, in use and idle.", connectionStateKey)
	limit = define(Level, "db.client.connection.max", "{connection}",
		"The present limit.")
	idleMin = define(Level, "db.client.connection.idle.min", "{connection}",
		"How many connections the pool keeps idle.")
	idleMax = define(Level, "db.client.connection.idle.max", "{connection}",
		"How many connections may be idle, which is the limit.")
	pending = define(Level, "db.client.connection.pending_requests", "{request}",
		"Callers waiting for a connection.")
	timeouts = define(Counter, "db.client.connection.timeouts", "{timeout}",
		"Callers whose time ran out while they waited.")
	waitTime = define(Durations, "db.client.connection.wait_time", "s",
		"How long each acquire took.")
	useTime = define(Durations, "db.client.connection.use_time", "s",
		"How long each loan lasted.")
	createTime = define(Durations, "db.client.connection.create_time", "s",
		"How long each dial that worked took.")
)

// Tidemark's own, for every pool.
var (
	capacity = define(Level, "tidemark.connection.capacity", "{connection}",
		"How far the limit can be raised.")
	marks = define(FloatGauge, "tidemark.watermark", "1",
		"The utilisation at which the controller grows or shrinks the pool.", markKey)
	peakUsed = define(Gauge, "tidemark.connection.peak", "{connection}",
		"The most connections in use at once since the peak was reset.")
	peakPending = define(Gauge, "tidemark.request.peak", "{request}",
		"The most callers waiting at once since the peak was reset.")
	breakerState = define(Level, "tidemark.breaker.state", "{breaker}",
		"The number of circuit breakers in each state.", routeKey, breakerStateKey)
	shed = define(Counter, "tidemark.request.shed", "{request}",
		"Callers that the pool turned away or passed over to protect the rest.", reasonKey)
	leaks = define(Counter, "tidemark.connection.leaks", "{connection}",
		"Connections held for longer than the leak threshold.")
	closed = define(Counter, "tidemark.connection.closed", "{connection}",
		"Connections closed because they expired, were unused or broke.", reasonKey)
	dialFailures = define(Counter, "tidemark.dial.failures", "{dial}",
		"Attempts to open a connection that failed.")
	priorityPending = define(Level, "tidemark.priority.pending_requests", "{request}",
		"Callers waiting, of each priority.", priorityKey)
	priorityShed = define(Counter, "tidemark.priority.shed", "{request}",
		"Callers of each priority that gave up after being passed over.", priorityKey)
	priorityWaitTime = define(Durations, "tidemark.priority.wait_time", "s",
		"The waits of callers of high and of low priority.", priorityKey)
	pipelined = define(Counter, "tidemark.pipelined.statements", "{statement}",
		"Statements of Pipelined that shared a connection, or ran alone.", modeKey)
	overstayed = define(Counter, "tidemark.pipelined.overstays", "{statement}",
		"Statements that the server stopped for holding up a shared connection.")
)

// Those of a group.
var (
	routeCount = define(Level, "tidemark.route.count", "{route}",
		"The number of routes in a group.")
	routeConnections = define(Level, "tidemark.route.connections", "{connection}",
		"A route's connections in each state.", routeKey, connectionStateKey)
	routePending = define(Level, "tidemark.route.pending_requests", "{request}",
		"Callers waiting for a route's connections.", routeKey)
)

// Those of a cluster.
var (
	hostRole = define(Level, "tidemark.host.role", "{host}",
		"1 for the role that a host last gave, and 0 for the others.", hostKey, roleKey)
	hostInUse = define(Level, "tidemark.host.in_use", "{host}",
		"1 if the cluster may send reads to a host, and 0 if not.", hostKey)
	hostLag = define(FloatGauge, "tidemark.host.lag", "s",
		"For how long a host had lacked a part of the primary's log, when it was last asked.", hostKey)
	hostReads = define(Counter, "tidemark.host.reads", "{read}",
		"The calls of readers that a host has run.", hostKey)
	hostReadShare = define(FloatGauge, "tidemark.host.read_share", "1",
		"A host's part of the reads of the last few seconds.", hostKey)
)
