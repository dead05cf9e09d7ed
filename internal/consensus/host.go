package consensus

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/transport"
)

// maxInstalls bounds the states that a node sends at once.
const maxInstalls = 3

// Network is the part of the transport that groups use.
type Network interface {
	Handle(m transport.Method, h func(*transport.Request))
	HandleStream(m transport.Method, h func(ctx context.Context, from ident.Node, conn io.ReadWriter) error)
	Call(ctx context.Context, to ident.Node, m transport.Method, body []byte) ([]byte, error)
	Stream(ctx context.Context, to ident.Node, m transport.Method, use func(conn io.ReadWriter) error) error
	Down(node ident.Node) bool
	NextDown() <-chan struct{}
	WaitUp(ctx context.Context, node ident.Node) error
}

// HostConfig is what all groups of a node share.
type HostConfig struct {
	Network Network
	Logger  *slog.Logger
	// Fail is called when a machine cannot be written. Its group has stopped for good, and so should the node.
	Fail func(error)
	// Unfit, if set, reports whether this node should lead only when no other can.
	Unfit func() bool
	// Stuck, if set, reports whether this node's disk hangs, so that it cannot lead at all.
	Stuck func() bool
	// Busy, if set, reports whether this node has so many writes that saving work is worth a little delay.
	Busy func() bool
	// RoomToAppend, if set, refuses partitions' entries and installs with its error.
	RoomToAppend func() error
}

// Host connects a node's groups to the network.
type Host struct {
	cfg      HostConfig
	ctx      context.Context
	cancel   context.CancelFunc
	wg       sync.WaitGroup
	installs chan struct{}
	// alert ends a doze of watchLeaders.
	alert   chan struct{}
	buffers sync.Pool // of *[]byte, for messages
	express express

	mu     sync.RWMutex
	groups map[uint64]*Group // by serial

	// quickest is the node that last completed a round. All groups ask it first, so that they share its calls.
	quickest atomic.Uint64
	probeMu  sync.Mutex
	// probes has an entry for each node that a goroutine is probing, with the members that wait for its next call.
	probes map[ident.Node][]probe
}

// NewHost registers its handlers on the network.
func NewHost(cfg HostConfig) *Host {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Fail == nil {
		cfg.Fail = func(err error) { cfg.Logger.Error("a group has failed", "error", err) }
	}
	if cfg.Unfit == nil {
		cfg.Unfit = func() bool { return false }
	}
	if cfg.Stuck == nil {
		cfg.Stuck = func() bool { return false }
	}
	if cfg.Busy == nil {
		cfg.Busy = func() bool { return false }
	}
	h := &Host{cfg: cfg, alert: make(chan struct{}, 1), installs: make(chan struct{}, maxInstalls), groups: map[uint64]*Group{}, probes: map[ident.Node][]probe{}}
	h.express.wake = make(chan struct{}, 1)
	h.buffers.New = func() any { return new([]byte) }
	h.ctx, h.cancel = context.WithCancel(context.Background())
	cfg.Network.Handle(transport.MethodRaftUrgent, h.receive)
	cfg.Network.Handle(transport.MethodRaftAppend, h.receive)
	cfg.Network.Handle(transport.MethodConfirm, h.answerProbe)
	cfg.Network.HandleStream(transport.MethodInstall, h.receiveInstall)
	h.wg.Go(h.watchLeaders)
	h.wg.Go(func() { h.express.run(h.ctx) })
	return h
}

func (h *Host) group(serial uint64) *Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.groups[serial]
}

// Groups returns the open groups.
func (h *Host) Groups() []*Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.groups))
}

func (h *Host) receive(req *transport.Request) {
	m, err := decodeMessage(req.Body)
	if err != nil {
		req.Reply(nil, err)
		return
	}
	g := h.group(m.to)
	if g != nil && h.express.take(g, m, req) {
		return
	}
	if g == nil || !g.spawn(func() {
		a, err := g.receive(m)
		req.Reply(a.encode(), err)
	}) {
		req.Reply(nil, errNoReplica)
	}
}

// Close closes the groups that are still open, and waits for the host's goroutines.
func (h *Host) Close() {
	for _, g := range h.Groups() {
		g.Close()
	}
	h.probeMu.Lock()
	h.cancel()
	h.probeMu.Unlock()
	h.wg.Wait()
}
