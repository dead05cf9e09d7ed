package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

const (
	minRedial = 5 * time.Millisecond
	maxRedial = 200 * time.Millisecond
)

// peer chooses among the connections to one node, dials when there is none, and judges whether the node is down.
type peer struct {
	t  *Transport
	id ident.Node

	// Read without the lock on every call.
	current atomic.Pointer[conn]
	down    atomic.Bool
	unused  atomic.Int32 // ticks since somebody asked for this peer

	changed notify.Signal // of current or down

	mu       sync.Mutex
	conns    []*conn
	dialErr  error // of the last dial, if there has been no connection since
	silence  int32 // ticks since a byte arrived on any connection
	downFor  int   // ticks
	reported bool
	met      bool // there has been a connection
}

// connection returns the connection for new calls. It waits for a dial only while the peer is not known to be down.
func (p *peer) connection(ctx context.Context) (*conn, error) {
	if c := p.current.Load(); c != nil && !c.retired.Load() && !p.down.Load() {
		return c, nil
	}
	for {
		p.mu.Lock()
		p.choose()
		c, down, changed, cause := p.current.Load(), p.down.Load(), p.changed.Wait(), p.cause()
		p.mu.Unlock()
		if down {
			return nil, fmt.Errorf("node %s is down: %w", p.id, cause)
		}
		if c != nil {
			return c, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.t.ctx.Done():
			return nil, ErrClosed
		}
	}
}

func (p *peer) cause() error {
	if p.dialErr != nil {
		return p.dialErr
	}
	return errSilent
}

// preferred reports whether the lower ID dialled c. Both nodes agree on it.
func (p *peer) preferred(c *conn) bool { return c.dialled == (p.t.cfg.Self < p.id) }

// choose derives current and down.
func (p *peer) choose() {
	var best *conn
	for _, c := range p.conns {
		switch {
		case c.retired.Load():
		case best == nil, best.silence.Load() >= downTicks, p.preferred(c) && c.silence.Load() < downTicks:
			best = c
		}
	}
	if best != nil {
		p.dialErr = nil
	}
	down := p.silence >= downTicks || p.dialErr != nil
	if best != p.current.Load() || down != p.down.Load() {
		p.current.Store(best)
		if !p.down.Swap(down) && down {
			p.t.wentDown.Broadcast()
		}
		p.changed.Broadcast()
	}
}

func (p *peer) review() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose()
}

// revive ends a silence without waiting for the next tick.
func (p *peer) revive() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silence = 0
	p.choose()
}

func (p *peer) add(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, old := range p.conns {
		if old.process != c.process || old.dialled == c.dialled && !old.retired.Load() {
			old.close(errReplaced)
			old.retire()
		}
	}
	p.conns, p.silence, p.met = append(p.conns, c), 0, true
	p.choose()
	// Only its dialler retires a spare: the listener cannot tell it from the successor of a connection that has died.
	for _, spare := range p.conns {
		if spare.dialled && !p.preferred(spare) && spare != p.current.Load() {
			spare.retire()
		}
	}
}

func (p *peer) remove(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c })
	p.choose()
}

func (p *peer) each(f func(*conn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		f(c)
	}
}

func (p *peer) tick() {
	p.unused.Store(min(p.unused.Load()+1, forgetTicks))
	p.mu.Lock()
	p.silence = min(p.silence+1, closeTicks)
	for _, c := range p.conns {
		p.silence = min(p.silence, c.tick())
	}
	p.choose()
	if p.downFor++; !p.down.Load() {
		p.downFor = 0
	}
	was, cause := p.reported, p.cause()
	// A node whose address has been forgotten was removed, and its going is no news.
	removed := p.met && errors.Is(cause, errNoAddress)
	p.reported = p.downFor >= reportTicks && (was || !removed)
	is := p.reported
	p.mu.Unlock()

	if is && !was {
		p.t.cfg.Logger.Warn("peer is unreachable", "peer", p.id, "error", cause)
	} else if was && !is {
		p.t.cfg.Logger.Info("peer is reachable again", "peer", p.id)
	}
}

func (p *peer) keepConnected() {
	t := p.t
	select {
	case <-t.serving:
	case <-t.ctx.Done():
	}
	pause := minRedial
	for t.ctx.Err() == nil {
		changed := p.changed.Wait()
		if p.current.Load() != nil {
			pause = minRedial
			select {
			case <-changed:
			case <-t.ctx.Done():
			}
			continue
		}
		if t.forget(p) {
			return
		}
		if l, err := t.dial(t.ctx, p.id, 0); err == nil {
			t.adopt(l)
			pause = min(pause, 2*minRedial)
		} else {
			p.mu.Lock()
			p.dialErr = err
			p.choose()
			p.mu.Unlock()
		}
		notify.Sleep(t.ctx, pause)
		pause = min(2*pause, maxRedial)
	}
}
