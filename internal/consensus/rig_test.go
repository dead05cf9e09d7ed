package consensus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patient = 60 * time.Second

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// list is a Machine that collects its entries. It outlives its group, as a disk would.
type list struct {
	mu       sync.Mutex
	mark     []byte
	entries  []string
	installs int
}

func (l *list) Mark() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mark
}

func (l *list) read() (entries []string, installs int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries), l.installs
}

func (l *list) Apply(entries [][]byte, mark []byte) (results []any, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		l.entries = append(l.entries, string(e))
		results = append(results, len(l.entries))
	}
	l.mark = mark
	return results, nil
}

func (l *list) Export(ctx context.Context, send func(context.Context, []byte, func(io.Writer) error) error) error {
	l.mu.Lock()
	mark, entries := l.mark, slices.Clone(l.entries)
	l.mu.Unlock()
	return send(ctx, mark, func(w io.Writer) error { return json.NewEncoder(w).Encode(entries) })
}

func (l *list) Import(_ context.Context, r io.Reader) (Staged, error) {
	s := &stagedList{to: l}
	return s, json.NewDecoder(r).Decode(&s.entries)
}

type stagedList struct {
	to      *list
	entries []string
}

func (s *stagedList) Abort() {}

func (s *stagedList) Commit(mark []byte) error {
	s.to.mu.Lock()
	defer s.to.mu.Unlock()
	s.to.mark, s.to.entries = mark, s.entries
	s.to.installs++
	return nil
}

// disk is a Log and Stable in memory, whose syncs a test can hold back.
type disk struct {
	*raft.InmemStore
	syncing       sync.RWMutex
	keepsReleased atomic.Bool
}

func newDisk() *disk { return &disk{InmemStore: raft.NewInmemStore()} }

func (d *disk) WaitSynced() {
	d.syncing.RLock()
	defer d.syncing.RUnlock()
}

func (d *disk) Release(before uint64, _ int64) error {
	if d.keepsReleased.Load() {
		return nil
	}
	return d.DeleteRange(1, before-1)
}

func (d *disk) Get(key []byte) ([]byte, error) {
	value, _ := d.InmemStore.Get(key) // its only error means "missing"
	return value, nil
}

// interceptor sees each call of a node. It may fail it, delay it, or delay the reply that pass returns.
type interceptor func(from, to ident.Node, m transport.Method, pass func() ([]byte, error)) ([]byte, error)

// rig is one group on real transports. Node i has ID i+1.
type rig struct {
	t        *testing.T
	logBytes int64
	nodes    []*rigNode

	mu        sync.Mutex
	addrs     map[ident.Node]string
	cut       map[ident.Node]bool
	intercept interceptor
}

type rigNode struct {
	*Group
	*transport.Transport
	rig     *rig
	id      ident.Replica
	host    *Host
	machine *list
	disk    *disk
	stuck   atomic.Bool
	busy    atomic.Bool
}

func (n *rigNode) Call(ctx context.Context, to ident.Node, m transport.Method, body []byte) ([]byte, error) {
	n.rig.mu.Lock()
	intercept := n.rig.intercept
	n.rig.mu.Unlock()
	pass := func() ([]byte, error) { return n.Transport.Call(ctx, to, m, body) }
	if intercept == nil {
		return pass()
	}
	return intercept(n.id.Node, to, m, pass)
}

// newRig starts voters that have founded a group, and then spare replicas that are empty.
func newRig(t *testing.T, voters, spares int, logBytes int64) *rig {
	r := &rig{t: t, logBytes: logBytes, addrs: map[ident.Node]string{}}
	var ids []ident.Replica
	for i := range voters + spares {
		id := ident.Replica{Node: ident.Node(i + 1), Serial: uint64(i + 1)}
		ids, r.nodes = append(ids, id), append(r.nodes, &rigNode{rig: r, id: id, machine: &list{}, disk: newDisk()})
	}
	t.Cleanup(func() {
		for _, n := range r.nodes {
			n.stop()
		}
	})
	for i, n := range r.nodes {
		if i < voters {
			n.machine.mark = FoundingMark(ids[:voters])
		}
		n.start()
	}
	return r
}

func (n *rigNode) start() {
	r := n.rig
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.mu.Lock()
	r.addrs[n.id.Node] = listener.Addr().String()
	r.mu.Unlock()
	n.Transport, err = transport.New(transport.Config{
		Listener: listener, Self: n.id.Node,
		Resolve: func(id ident.Node) (string, bool) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.addrs[id], r.addrs[id] != ""
		},
		Faults: func(peer ident.Node, _ transport.Direction) transport.Fault {
			r.mu.Lock()
			defer r.mu.Unlock()
			return transport.Fault{Cut: r.cut[peer] != r.cut[n.id.Node]}
		},
	})
	r.check(err)
	n.host = NewHost(HostConfig{Network: n, Stuck: n.stuck.Load, Busy: n.busy.Load, Fail: func(err error) { r.t.Error(err) }})
	n.Group, err = n.host.Open(Config{Self: n.id, Machine: n.machine, Log: n.disk, Stable: n.disk, LogBytes: r.logBytes})
	r.check(err)
	n.Serve(1)
}

func (n *rigNode) stop() {
	n.host.Close()
	_ = n.Transport.Close()
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// isolate cuts nodes off from the others, in place of any earlier cut.
func (r *rig) isolate(nodes ...*rigNode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = map[ident.Node]bool{}
	for _, n := range nodes {
		r.cut[n.id.Node] = true
	}
}

func (r *rig) interceptWith(i interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = i
}

// leader waits for one of nodes to lead, and returns it and the rest.
func (r *rig) leader(nodes []*rigNode) (*rigNode, []*rigNode) {
	r.t.Helper()
	i := -1
	eventually(r.t, "there is a leader", func() bool {
		i = slices.IndexFunc(nodes, func(n *rigNode) bool { return n.Leadership() != nil })
		return i >= 0
	})
	return nodes[i], slices.Delete(slices.Clone(nodes), i, i+1)
}

// write commits entries through whichever of nodes leads.
func (r *rig) write(nodes []*rigNode, entries ...string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patient)
	defer cancel()
	for len(entries) > 0 {
		leader, _ := r.leader(nodes)
		if _, err := leader.Propose(ctx, []byte(entries[0])); !errors.Is(err, ErrNotLeader) {
			r.check(err)
			entries = entries[1:]
		}
	}
}

func (r *rig) change(leader *rigNode, kind ChangeKind, n *rigNode) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patient)
	defer cancel()
	r.check(leader.Reconfigure(ctx, Change{Kind: kind, Replica: n.id, IfIndex: leader.Status().ConfigIndex}))
}

func (r *rig) await(want []string, nodes ...*rigNode) {
	r.t.Helper()
	for _, n := range nodes {
		eventually(r.t, fmt.Sprintf("node %d holds the %d entries", n.id.Node, len(want)), func() bool {
			got, _ := n.machine.read()
			return slices.Equal(got, want)
		})
	}
}

func numbered(prefix string, n int) (entries []string) {
	for i := range n {
		entries = append(entries, fmt.Sprint(prefix, i))
	}
	return entries
}

// lone returns one founder of three, whose peers a test plays by hand.
func lone(t *testing.T) *rigNode {
	r := newRig(t, 3, 0, 0)
	r.isolate(r.nodes[0])
	n := r.nodes[0]
	for _, other := range r.nodes {
		other.stop()
	}
	n.machine, n.disk = &list{mark: FoundingMark([]ident.Replica{n.id, r.nodes[1].id, r.nodes[2].id})}, newDisk()
	n.start()
	return n
}

// hear delivers a message from the lone node's second founder.
func (n *rigNode) hear(m message) answer {
	n.rig.t.Helper()
	m.from = []byte(n.rig.nodes[1].id.String())
	a, err := n.receive(&m)
	n.rig.check(err)
	return a
}

// commands returns entries of a term that follow index.
func commands(index, term uint64, payloads ...string) (logs []*raft.Log) {
	for i, p := range payloads {
		data := append([]byte(p), make([]byte, TicketBytes)...)
		data[len(p)+7] = byte(term)
		logs = append(logs, &raft.Log{Index: index + 1 + uint64(i), Term: term, Type: raft.LogCommand, Data: data})
	}
	return logs
}

func (r *rig) awaitCaughtUp(leader, n *rigNode) {
	r.t.Helper()
	eventually(r.t, "the member has caught up", func() bool {
		m, _ := findMember(leader.Status().Members, n.id)
		return m.CaughtUp
	})
}
