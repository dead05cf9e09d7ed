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
	// trip is nil unless one is under way.
	trip *trip
}

// trip is the requests that lanes wait for together.
type trip struct {
	away int
	over chan struct{}
}

func (c *convoy) depart() *trip {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trip == nil {
		c.trip = &trip{over: make(chan struct{})}
	}
	c.trip.away++
	return c.trip
}

// arrive ends a request of own, and waits for the present trip, for patience at most. That ends the trip for all, so a
// slow node's request holds the others up only once.
func (c *convoy) arrive(own *trip, patience time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own.away--
	t := c.trip
	if t != nil && t.away > 0 {
		c.mu.Unlock()
		select {
		case <-t.over:
		case <-time.After(patience):
		}
		c.mu.Lock()
	}
	if t != nil && c.trip == t {
		close(t.over)
		c.trip = nil
	}
}
