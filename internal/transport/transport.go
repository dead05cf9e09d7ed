// Package transport carries all traffic between the nodes of a cluster: calls, streams and signs of life.
//
// # Connections
//
// A pair of nodes shares one connection, on which either may call, so that calls and replies for all Raft groups leave
// in the same write. Either node dials when it has none. If both do at once, the connection that the lower ID dialled
// stays, and the other is retired once its calls have been answered. Each stream has a connection of its own.
//
// With secrets, a connection is TLS 1.3, and each side proves that it holds a key derived from one of them.
//
// # Wire format, version 1
//
// Integers are big-endian. The dialler sends a hello, and the listener answers with its own:
//
//	"snpt" | version 1 | verdict 1 | stream method 1 (0: calls) | cluster 8 | from 8 | to 8 | process 8
//
// Frames follow, both ways:
//
//	kind 1 | method 1 | call ID 8 | size of the whole body 4 | at most 64 KiB of the body
//
// The rest of a larger body comes in continuation frames. Other frames may come between them, but no other large body.
//
// # Concurrency
//
// Every method is safe for concurrent use. Calls are not ordered among each other.
package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/socket"
)

// Method selects a handler. The numbers are part of the wire format.
type Method uint8

// Calls and replies of MethodRaftUrgent and MethodConfirm overtake all others.
const (
	MethodRaftUrgent Method = iota + 1
	MethodConfirm
	MethodRaftAppend
	MethodForward
	MethodInstall
	// MethodForwardRead calls fail as soon as the peer falls silent, since another node can answer them.
	MethodForwardRead

	methodControl Method = 255 // see Register
)

// MaxBody is the size limit of a call and of a reply.
const MaxBody = 40 << 20

// Silence is counted in ticks, not read from a clock: a process that was stalled sees one tick, and blames no peer.
const (
	tick        = 100 * time.Millisecond
	downTicks   = 7
	reportTicks = 10
	closeTicks  = 40
	forgetTicks = 600

	closeGrace = 500 * time.Millisecond
)

// Config configures a Transport.
type Config struct {
	// Listener is closed with the Transport.
	Listener net.Listener
	Self     ident.Node
	// Secrets, if any, encrypt and authenticate all traffic. The first is presented and any is accepted.
	Secrets [][]byte
	// Resolve returns a node's host and port. It is asked before every dial.
	Resolve func(ident.Node) (addr string, ok bool)
	Logger  *slog.Logger
	// Faults disturbs traffic in tests.
	Faults Faults
	// StreamTimeout is how long a stream's read or write may make no progress. The default is 30 s.
	StreamTimeout time.Duration
}

// Transport is one node's end of all its connections.
type Transport struct {
	cfg     Config
	process uint64        // tells peers that connections to an earlier run of this node are dead
	cluster ident.Cluster // set before serving is closed
	serving chan struct{}
	keys    atomic.Pointer[keyring] // nil without secrets

	handlers [256]atomic.Pointer[func(*Request)]
	streams  [256]atomic.Pointer[StreamHandler]
	control  control
	calls    sync.Pool // of *call
	sockets  socket.Group
	wentDown notify.Signal

	// ctx ends when Close begins, and linger once connections have had time to flush.
	ctx, linger      context.Context
	cancel, hangUp   context.CancelFunc
	workers, talking sync.WaitGroup

	// mu is taken before peer.mu, and that before conn.mu.
	mu    sync.Mutex
	peers atomic.Pointer[map[ident.Node]*peer] // copied on write, under mu
}

// New starts listening. Until Serve, peers are refused and calls fail with ErrNotSent.
func New(cfg Config) (*Transport, error) {
	if cfg.Listener == nil || cfg.Self == 0 || cfg.Resolve == nil {
		return nil, errors.New("transport: Listener, Self and Resolve are required")
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.StreamTimeout == 0 {
		cfg.StreamTimeout = 30 * time.Second
	}
	t := &Transport{cfg: cfg, process: rand.Uint64(), serving: make(chan struct{})}
	if len(cfg.Secrets) > 0 {
		keys, err := newKeyring(cfg.Secrets)
		if err != nil {
			return nil, err
		}
		t.keys.Store(keys)
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.linger, t.hangUp = context.WithCancel(context.Background())
	t.calls.New = func() any { return &call{done: make(chan struct{}, 1)} }
	t.peers.Store(&map[ident.Node]*peer{})
	t.Handle(methodControl, t.serveControl)
	t.workers.Go(t.listen)
	t.workers.Go(t.keepTime)
	return t, nil
}

// Serve admits the nodes of a cluster. Call it once, after registering the handlers.
func (t *Transport) Serve(cluster ident.Cluster) {
	t.cluster = cluster
	close(t.serving)
}

// Handle sets a method's handler. It runs on the connection's reader, so it must not block.
func (t *Transport) Handle(m Method, h func(*Request)) { t.handlers[m].Store(&h) }

// Call sends body to a node's handler and returns the reply, which is the caller's to keep. The caller must leave body
// unchanged until Call returns, and may reuse it then, whatever the outcome.
//
// An error that matches ErrNotSent means that no handler saw the call or ever will. A handler's error comes back as an
// *api.Error if it was one, and otherwise as a *RemoteError. After any other error the outcome is unknown.
func (t *Transport) Call(ctx context.Context, to ident.Node, m Method, body []byte) ([]byte, error) {
	if len(body) > MaxBody {
		return nil, notSent(errTooLarge)
	}
	if err := t.admit(ctx); err != nil {
		return nil, err
	}
	if to == t.cfg.Self {
		return t.callSelf(ctx, m, body)
	}
	for {
		c, err := t.peer(to).connection(ctx)
		if err != nil {
			return nil, notSent(err)
		}
		reply, err := c.call(ctx, m, body)
		if !errors.Is(err, errRetired) {
			return reply, err
		}
	}
}

func (t *Transport) admit(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return notSent(ctx.Err())
	case t.ctx.Err() != nil:
		return notSent(ErrClosed)
	case !t.isServing():
		return notSent(errNotServing)
	}
	return nil
}

func (t *Transport) isServing() bool { return notify.Closed(t.serving) }

// Down reports whether a node seems unreachable: it has no connection and a dial has failed, or nothing has come from
// it for 700 ms. The first question about a node starts a dial.
func (t *Transport) Down(node ident.Node) bool {
	return node != t.cfg.Self && t.peer(node).down.Load()
}

// NextDown returns a channel that is closed when a node next goes down.
func (t *Transport) NextDown() <-chan struct{} { return t.wentDown.Wait() }

// WaitUp waits until a node is connected and not down.
func (t *Transport) WaitUp(ctx context.Context, node ident.Node) error {
	for node != t.cfg.Self {
		p := t.peer(node)
		changed := p.changed.Wait()
		if p.current.Load() != nil && !p.down.Load() {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-t.ctx.Done():
			return ErrClosed
		}
	}
	return nil
}

// Close refuses new calls, gives queued replies half a second to leave, ends every handler's context and waits for the
// goroutines that it started. A peer's call that crosses the close fails with ErrNotSent.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	_ = t.cfg.Listener.Close() // fails only if it is closed already
	for _, p := range *t.peers.Load() {
		p.each((*conn).shutDown)
	}
	grace := time.AfterFunc(closeGrace, t.hangUp)
	t.talking.Wait()
	grace.Stop()
	t.hangUp()
	t.workers.Wait()
	return nil
}

// spawn runs f in a goroutine that Close waits for, unless Close has begun.
func (t *Transport) spawn(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.workers.Go(f)
	return true
}

// peer returns a node's state, and keeps it connected for as long as somebody asks.
func (t *Transport) peer(id ident.Node) *peer {
	p := (*t.peers.Load())[id]
	if p == nil {
		t.mu.Lock()
		p = t.peerLocked(id)
		t.mu.Unlock()
	}
	if p.unused.Load() != 0 {
		p.unused.Store(0)
	}
	return p
}

func (t *Transport) peerLocked(id ident.Node) *peer {
	if p := (*t.peers.Load())[id]; p != nil {
		return p
	}
	p := &peer{t: t, id: id}
	if t.ctx.Err() == nil {
		peers := maps.Clone(*t.peers.Load())
		peers[id] = p
		t.peers.Store(&peers)
		t.workers.Go(p.keepConnected)
	}
	return p
}

// forget drops a peer that has no connection and that nobody has asked about for a long time.
func (t *Transport) forget(p *peer) bool {
	if p.unused.Load() < forgetTicks {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) > 0 {
		return false
	}
	peers := maps.Clone(*t.peers.Load())
	delete(peers, p.id)
	t.peers.Store(&peers)
	p.changed.Broadcast()
	return true
}

// adopt puts a link to use for calls.
func (t *Transport) adopt(l *link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		l.close(ErrClosed)
		return
	}
	c := newConn(t.peerLocked(l.node), l)
	c.peer.add(c)
	t.talking.Go(c.run)
}

func (t *Transport) keepTime() {
	select {
	case <-t.serving:
	case <-t.ctx.Done():
	}
	for notify.Sleep(t.ctx, notify.UntilBeat(tick)) {
		for _, p := range *t.peers.Load() {
			p.tick()
		}
	}
}

func (t *Transport) callSelf(ctx context.Context, m Method, body []byte) ([]byte, error) {
	h := t.handlers[m].Load()
	if h == nil {
		return nil, notSent(fmt.Errorf("no handler for method %d", m))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.linger, cancel)()
	r := &Request{From: t.cfg.Self, Body: slices.Clone(body), ctx: ctx, local: make(chan struct{})}
	(*h)(r)
	select {
	case <-r.local:
		return outcome(r.reply.kind, slices.Clone(r.reply.body))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
