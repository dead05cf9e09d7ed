package client

import (
	"sync"
	"time"
)

// minConvoy is the size from which a batch travels in a convoy. Smaller ones gain less than the wait costs.
const minConvoy = 2 * crowd

// convoy keeps the full lanes of one class in step. A caller's next key is mostly for another node, so lanes that leave
// together each take all that is theirs. That makes batches a third larger, and writes to different nodes share their syncs.
type convoy struct {
	mu sync.Mutex
	// away counts the requests that are in flight. gate, unless nil, holds back the lanes whose requests have ended.
	away int
	gate chan struct{}
}

func (c *convoy) depart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.away++
}

// arrive ends a request, and waits for the others, for patience at most. Whoever stops waiting takes the rest along.
func (c *convoy) arrive(patience time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gate == nil {
		c.gate = make(chan struct{})
	}
	gate := c.gate
	if c.away--; c.away > 0 {
		c.mu.Unlock()
		select {
		case <-gate:
		case <-time.After(patience):
		}
		c.mu.Lock()
	}
	if c.gate == gate {
		close(gate)
		c.gate = nil
	}
}
