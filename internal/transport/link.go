package transport

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/socket"
)

var errReplaced = errors.New("the peer has opened a new connection")

// link is a socket with its encryption and injected faults. Ending its context closes it, which interrupts all I/O.
// One goroutine may read while another writes.
type link struct {
	ctx   context.Context
	close context.CancelCauseFunc

	socket *corkedConn
	stream io.ReadWriter // socket, or TLS over it
	frames frameReader
	heard  atomic.Bool // set by every read

	// Fixed by the handshake.
	faults  Faults
	node    ident.Node
	process uint64
	key     ed25519.PublicKey
	dialled bool
}

func (t *Transport) newLink(conn net.Conn) *link {
	conn = t.sockets.Wrap(conn)
	l := &link{socket: &corkedConn{Conn: conn, cork: socket.Cork{W: conn}}, stream: conn}
	l.frames.r = bufio.NewReaderSize(l, pieceSize)
	ctx, cancel := context.WithCancelCause(t.linger)
	l.ctx, l.close = ctx, func(cause error) {
		cancel(cause)
		_ = conn.Close()
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return l
}

// closeWith closes the link when ctx ends, unless stop is called first.
func (l *link) closeWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { l.close(context.Cause(ctx)) })
}

// explain replaces the error of an interrupted read or write by the reason for the interruption.
func (l *link) explain(err error) error {
	if err != nil && l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	return err
}

func (l *link) pass(d Direction) error {
	err := l.faults.Pass(l.ctx, l.node, d)
	if err != nil {
		l.close(err)
	}
	return err
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.stream.Read(p)
	if err := l.pass(Inbound); err != nil {
		return 0, err
	}
	l.heard.Store(true)
	return n, l.explain(err)
}

// Write sends p in one system call, if the socket has room. After an error, the peer can have seen at most n bytes.
func (l *link) Write(p []byte) (n int, err error) {
	if err := l.pass(Outbound); err != nil {
		return 0, err
	}
	if _, encrypted := l.stream.(*tls.Conn); !encrypted {
		n, err = l.stream.Write(p)
		return n, l.explain(err)
	}
	sent, flushErr := l.socket.cork.Join(&l.socket.held, func() { n, err = l.stream.Write(p) })
	return min(n, sent), l.explain(errors.Join(err, flushErr))
}

// closeWrite lets the peer read to the end. A full close could reset the connection and discard what is still unsent.
func (l *link) closeWrite() {
	if half, ok := l.socket.Conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		l.close(ErrClosed)
	}
}

// corkedConn can gather TLS records, which crypto/tls would write 16 KiB at a time.
type corkedConn struct {
	net.Conn
	cork socket.Cork
	held []byte
}

func (c *corkedConn) Write(p []byte) (int, error) { return c.cork.Write(p) }
