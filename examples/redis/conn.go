package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// Redis's own limit on a string.
const longestReply = 512 << 20

// A replyError is an answer from the server, after which the connection is sound.
type replyError string

func (e replyError) Error() string { return "redis: " + string(e) }

const errNil replyError = "no such key"

// A conn speaks the part of RESP2 whose replies are single values.
type conn struct {
	socket net.Conn
	reader *bufio.Reader
}

func dial(ctx context.Context, addr string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &conn{socket, bufio.NewReader(socket)}, nil
}

// exchange closes the socket if ctx ends first, and then returns ctx's error.
func (c *conn) exchange(ctx context.Context, command ...string) (reply string, err error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	if _, err = c.socket.Write(request); err == nil {
		reply, err = c.read()
	}
	if !stop() {
		return "", ctx.Err()
	}
	return reply, err
}

func (c *conn) read() (string, error) {
	line, err := c.reader.ReadSlice('\n')
	if err != nil {
		return "", err
	}
	switch text := strings.TrimSuffix(string(line[1:]), "\r\n"); line[0] {
	case '+', ':':
		return text, nil
	case '-':
		return "", replyError(text)
	case '$':
		n, err := strconv.Atoi(text)
		if n == -1 {
			return "", errNil
		}
		if err == nil && n >= 0 && n <= longestReply {
			value := make([]byte, n+len("\r\n"))
			_, err := io.ReadFull(c.reader, value)
			return string(value[:n]), err
		}
	}
	return "", fmt.Errorf("redis: unexpected reply %q", line)
}
