//go:build !race

package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Wrap returns a connection that acts as c does. One that is not TCP is returned as it is.
func (g *Group) Wrap(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	w := &conn{TCPConn: tcp}
	w.in.prepare(g, "read", syscall.SYS_READ, raw.Read)
	w.out.prepare(g, "write", syscall.SYS_WRITE, raw.Write)
	return w
}

type conn struct {
	*net.TCPConn
	in, out direction
}

// direction keeps the arguments of a call, so that making one allocates nothing.
type direction struct {
	name string
	// move waits until the socket takes or gives some of p, or fails.
	move func() error

	mu    sync.Mutex
	p     []byte
	n     int
	errno syscall.Errno
}

func (d *direction) prepare(g *Group, name string, trap uintptr, await func(try func(fd uintptr) bool) error) {
	try := func(fd uintptr) (done bool) {
		for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
			var n uintptr
			if g.quiet() {
				n, _, d.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&d.p[0])), uintptr(len(d.p)))
			} else {
				n, _, d.errno = syscall.Syscall(trap, fd, uintptr(unsafe.Pointer(&d.p[0])), uintptr(len(d.p)))
			}
			d.n = int(n)
		}
		return d.errno != syscall.EAGAIN
	}
	d.name, d.move = name, func() error { return await(try) }
}

// once moves some of p, and fails as package net would. It needs d.mu.
func (c *conn) once(d *direction, p []byte) (int, error) {
	d.p = p
	err := d.move()
	if d.p = nil; err != nil {
		err = errors.Unwrap(err) // it names the operation "raw-read" or "raw-write"
	} else if d.errno != 0 {
		err = os.NewSyscallError(d.name, d.errno)
	} else {
		return d.n, nil
	}
	return 0, &net.OpError{Op: d.name, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	n, err := c.once(&c.in, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	for written < len(p) && err == nil {
		var n int
		n, err = c.once(&c.out, p[written:])
		written += n
	}
	return written, err
}
