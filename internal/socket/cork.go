package socket

import (
	"io"
	"sync"
)

// Cork joins writes that a library would make one by one, each a system call and a packet. It is safe for concurrent use, as
// crypto/tls also writes while it reads.
type Cork struct {
	W io.Writer

	mu   sync.Mutex
	held *[]byte
}

// Join keeps in buf what is written while write runs, and then sends it. It returns how much was sent.
func (c *Cork) Join(buf *[]byte, write func()) (int, error) {
	c.mu.Lock()
	*buf, c.held = (*buf)[:0], buf
	c.mu.Unlock()
	write()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = nil
	return c.W.Write(*buf)
}

func (c *Cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return c.W.Write(p)
	}
	*c.held = append(*c.held, p...)
	return len(p), nil
}
