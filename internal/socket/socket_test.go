package socket

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"
)

func pair(g *Group) (a, b net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	if a, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	if b, err = listener.Accept(); err != nil {
		return nil, nil, nil, errors.Join(err, a.Close())
	}
	return g.Wrap(a), g.Wrap(b), func() { a.Close(); b.Close() }, nil
}

func TestItIsAConnection(t *testing.T) {
	var g Group
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) { return pair(&g) })
}

// net/http tells a client's leaving from other failures by these.
func TestItFailsAsAnyConnectionDoes(t *testing.T) {
	a, b, stop, err := pair(new(Group))
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	expect := func(err error, op string, cause error) {
		t.Helper()
		if e, ok := errors.AsType[*net.OpError](err); !ok || e.Op != op || !errors.Is(err, cause) {
			t.Errorf("got %v, want a failed %s because of %v", err, op, cause)
		}
	}
	buf := make([]byte, 1)
	if err := a.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Read(buf); err != io.EOF { //nolint:errorlint // readers compare with ==
		t.Errorf("got %v at the end", err)
	}
	_, err = a.Write(buf)
	expect(err, "write", syscall.EPIPE)
	if err := errors.Join(b.(interface{ SetLinger(int) error }).SetLinger(0), b.Close()); err != nil {
		t.Fatal(err)
	}
	_, err = a.Read(buf)
	expect(err, "read", syscall.ECONNRESET)
	_, err = b.Read(buf)
	expect(err, "read", net.ErrClosed)
}

func TestTheMonitorIsWokenAgainOnceItsTimerHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group
		first, second := g.quiet(), g.quiet()
		time.Sleep(2 * monitorDelay)
		if later := g.quiet(); first || !second || later {
			t.Errorf("quiet: %t at first, %t next, %t later", first, second, later)
		}
	})
}
