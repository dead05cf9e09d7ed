package httpapi

import (
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/internal/socket"
)

// chunkBytes is how much of a body or a reply must pass before the client's deadline is renewed.
const chunkBytes = 256 << 10

// listener bounds the connections. An eighth more than the limit are let in to be told so, and the rest are closed.
type listener struct {
	net.Listener
	server  *Server
	sockets socket.Group
}

func (l *listener) Accept() (net.Conn, error) {
	limit := l.server.cfg.Limits.Connections
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		open := l.server.conns.len()
		if open > limit+limit/8 {
			raw.Close()
			continue
		}
		c := &conn{Conn: l.sockets.Wrap(raw), server: l.server, excess: open >= limit}
		c.cork.W = patientWriter{c}
		l.server.conns.add(c)
		return c, nil
	}
}

// conn gives every write a deadline, and knows whether its client is owed an answer.
type conn struct {
	net.Conn
	server *Server
	excess bool
	cork   socket.Cork
	// owed is set from a request's acceptance until its reply has been written. A watch is owed nothing.
	owed atomic.Bool
}

type connKey struct{}

func connOf(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

func (s *Server) connState(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateIdle:
		connOf(c).owed.Store(false)
	case http.StateClosed:
		s.conns.remove(connOf(c))
		s.changed.Broadcast()
	default:
	}
}

func (c *conn) Write(p []byte) (int, error) { return c.cork.Write(p) }

// patientWriter writes for as long as the client keeps reading.
type patientWriter struct{ *conn }

func (c patientWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		c.armWrite()
		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+chunkBytes)])
		written += n
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && c.server.stopping.Err() != nil {
		c.abandon()
	} else if err != nil {
		c.Close()
	}
	return written, err
}

// armWrite sets the write deadline. It looks for a stop afterwards, so as never to undo the stop's shorter one.
func (c *conn) armWrite() {
	now := time.Now()
	_ = c.SetWriteDeadline(now.Add(c.server.cfg.Limits.WriteStall))
	if c.server.stopping.Err() != nil {
		_ = c.SetWriteDeadline(now.Add(c.server.cfg.Limits.StopStall))
	}
}

// Close settles the account: net/http closes a connection after its last reply, or because the client has gone.
func (c *conn) Close() error {
	c.owed.Store(false)
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	c.owed.Store(false)
	if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return nil
}

// abandon closes the connection for the sake of a stop, and counts the answer that it was owed.
func (c *conn) abandon() {
	if c.owed.Swap(false) {
		c.server.unanswered.Add(1)
	}
	c.Close()
}

func (c *conn) closeUnlessOwed() {
	if !c.owed.Load() {
		c.Close()
	}
}

// resetOnClose makes the end of the connection an error at the client.
func (c *conn) resetOnClose() {
	if tcp, ok := c.Conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
}

// connSet holds the connections whose goroutines have not ended.
type connSet struct {
	mu  sync.Mutex
	all map[*conn]struct{}
}

func (s *connSet) add(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[*conn]struct{}{}
	}
	s.all[c] = struct{}{}
}

func (s *connSet) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, c)
}

func (s *connSet) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.all)
}

func (s *connSet) each(do func(*conn)) {
	s.mu.Lock()
	all := slices.Collect(maps.Keys(s.all))
	s.mu.Unlock()
	for _, c := range all {
		do(c)
	}
}
