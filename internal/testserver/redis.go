package testserver

import (
	"syscall"
	"testing"
)

// Redis is a throwaway redis-server, with no password and no persistence.
type Redis struct {
	*workspace
	program string
}

// NewRedis is [StartRedis] for one test.
func NewRedis(tb testing.TB) *Redis {
	tb.Helper()
	redis, err := StartRedis()
	return forTest(tb, redis, err)
}

// StartRedis returns once the server accepts connections.
func StartRedis() (*Redis, error) {
	program, err := redisProgram.path()
	if err != nil {
		return nil, err
	}
	redis := &Redis{program: program}
	err = newWorkspace("redis", syscall.SIGKILL, func(w *workspace) error {
		redis.workspace = w
		return redis.Start()
	})
	if err != nil {
		return nil, err
	}
	return redis, nil
}

// Start starts a stopped server, empty, on the same port.
func (r *Redis) Start() error {
	return r.serve(r.answers("PING\r\n"), r.program, "--bind", loopback, "--port", r.port, "--save", "")
}

// Stop returns once the server has exited.
func (r *Redis) Stop() error { return r.stop(syscall.SIGTERM) }
