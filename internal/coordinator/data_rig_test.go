package coordinator

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/catalog"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/storage"
)

// dataRig is a cluster without Raft or a network: real state machines and a real catalog state, reached through their
// encodings, with faults that a test switches on.
type dataRig struct {
	t          *testing.T
	partitions []*rigPartition

	mu          sync.Mutex
	state       *catalog.State
	changed     notify.Signal
	catalogDown atomic.Bool

	// loseReply, if set, says whether the answer to an applied command is lost.
	loseReply            atomic.Pointer[func(*fsm.Command) bool]
	writes, reads        atomic.Int64
	rowsRead, changeAsks atomic.Int64
	// skew is added to the stamps, in microseconds.
	skew atomic.Int64
}

type rigPartition struct {
	mu      sync.Mutex
	machine *fsm.Machine
	applied notify.Signal
	down    atomic.Bool
}

func newDataRig(t *testing.T, partitions int) *dataRig {
	t.Helper()
	db, err := storage.OpenMemory()
	rigCheck(t, err)
	t.Cleanup(func() { rigCheck(t, db.Close()) })
	r := &dataRig{t: t, state: &catalog.State{Cluster: 7, Partitions: partitions, Stores: catalog.Stores{NextID: 1}}}
	for p := range partitions {
		space, err := db.NewSpace()
		rigCheck(t, err)
		machine, err := fsm.Open(space, p)
		rigCheck(t, err)
		r.partitions = append(r.partitions, &rigPartition{machine: machine})
	}
	return r
}

func rigCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rigWantCode(t *testing.T, err error, code api.Code) {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Fatalf("got %v, want %s", err, code)
	}
}

// rigBrief is the context of a request that is meant to run out of time.
func rigBrief(t *testing.T) context.Context { return rigTimeout(t, 100*time.Millisecond) }

func rigTimeout(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func rigEventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

// background runs f until the test ends.
func (r *dataRig) background(f func(context.Context)) {
	var wg sync.WaitGroup
	wg.Go(func() { f(r.t.Context()) })
	r.t.Cleanup(wg.Wait)
}

func (r *dataRig) reach(ctx context.Context, partition int) (*rigPartition, error) {
	p := r.partitions[partition]
	for p.down.Load() {
		if !notify.Sleep(ctx, time.Millisecond) {
			return nil, api.Errorf(api.CodeUnavailable, "partition %d has no leader", partition)
		}
	}
	return p, nil
}

func (r *dataRig) Write(ctx context.Context, partition int, c *fsm.Command) (fsm.Reply, error) {
	p, err := r.reach(ctx, partition)
	if err != nil {
		return fsm.Reply{}, err
	}
	r.writes.Add(1)
	p.mu.Lock()
	entry := fsm.AppendEntry(nil, time.Now().UnixMicro()+r.skew.Load(), [][]byte{c.Append(nil)})
	replies, err := p.machine.Apply([][]byte{entry}, []byte("mark"))
	p.mu.Unlock()
	p.applied.Broadcast()
	if err != nil {
		return fsm.Reply{}, err
	}
	if lose := r.loseReply.Load(); lose != nil && (*lose)(c) {
		return fsm.Reply{}, api.Errorf(api.CodeOutcomeUnknown, "the leader changed")
	}
	return fsm.DecodeReply(replies[0][0].Append(nil))
}

func (r *dataRig) Read(ctx context.Context, partition int, q *fsm.Query, _ bool) (fsm.Reply, error) {
	p, err := r.reach(ctx, partition)
	if err != nil {
		return fsm.Reply{}, err
	}
	reply := p.machine.Read(q)
	r.reads.Add(1)
	r.rowsRead.Add(int64(len(reply.Rows)))
	if q.Kind == fsm.QueryChanges {
		r.changeAsks.Add(1)
	}
	return fsm.DecodeReply(reply.Append(nil))
}

// ReadHere declines, as on a node that leads nothing.
func (*dataRig) ReadHere(context.Context, []int, []fsm.Query) []fsm.Reply { return nil }

// WriteHere takes every other partition, as on a node that leads those.
func (r *dataRig) WriteHere(ctx context.Context, partitions []int, commands []fsm.Command, ended func(int, *fsm.Reply, error)) {
	var turn sync.Mutex
	fanOut(len(partitions), func(i int) (err error) {
		var reply *fsm.Reply
		if partitions[i]%2 == 0 {
			reply = new(fsm.Reply)
			*reply, err = r.Write(ctx, partitions[i], &commands[i])
		}
		turn.Lock()
		defer turn.Unlock()
		ended(i, reply, err)
		return nil
	})
}

func (r *dataRig) Await(ctx context.Context, partition int, after uint64) (uint64, error) {
	p, err := r.reach(ctx, partition)
	if err != nil {
		return 0, err
	}
	err = p.applied.Until(ctx, func() bool { return p.machine.Version() > after && !p.down.Load() })
	return p.machine.Version(), err
}

// rigCatalog is one node's copy of the catalog. It hears of changes only when it asks.
type rigCatalog struct {
	rig  *dataRig
	seen atomic.Pointer[catalog.State]
}

// node returns a Data with its own copy of the catalog.
func (r *dataRig) node() *Data {
	c := &rigCatalog{rig: r}
	_, err := c.Sync(r.t.Context())
	rigCheck(r.t, err)
	d := NewData(DataConfig{Catalog: c, Router: r})
	r.t.Cleanup(d.Close)
	return d
}

func (c *rigCatalog) State() *catalog.State    { return c.seen.Load() }
func (c *rigCatalog) Changed() <-chan struct{} { return c.rig.changed.Wait() }

func (c *rigCatalog) Sync(ctx context.Context) (*catalog.State, error) {
	if c.rig.catalogDown.Load() {
		<-ctx.Done()
		return nil, api.Errorf(api.CodeUnavailable, "the catalog has no leader")
	}
	c.rig.mu.Lock()
	defer c.rig.mu.Unlock()
	c.seen.Store(c.rig.state)
	return c.rig.state, nil
}

func (c *rigCatalog) Do(_ context.Context, command catalog.Command) (catalog.Outcome, error) {
	defer c.rig.changed.Broadcast()
	c.rig.mu.Lock()
	defer c.rig.mu.Unlock()
	outcome, err := c.rig.state.Apply(command)
	c.rig.state = outcome.State
	c.seen.Store(outcome.State)
	return outcome, err
}

func (r *dataRig) create(d *Data, store api.Store) {
	r.t.Helper()
	_, _, err := d.CreateStore(r.t.Context(), store)
	rigCheck(r.t, err)
}

// run applies a batch in which every operation must succeed.
func (r *dataRig) run(d *Data, ops ...api.Op) []api.Result {
	r.t.Helper()
	reply, err := d.Batch(r.t.Context(), &api.Request{Ops: ops}, Options{})
	rigCheck(r.t, err)
	for i, res := range reply.Results {
		if res.Err != nil {
			r.t.Fatalf("operation %d: %v", i, res.Err)
		}
	}
	return reply.Results
}

// keyOn returns a key that the default alignment puts on a partition.
func (r *dataRig) keyOn(partition int) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("k", i); (api.Align{}).Partition([]byte(key), len(r.partitions)) == partition {
			return key
		}
	}
}

func rigOp(kind api.OpKind, store, key string) api.Op {
	return api.Op{Kind: kind, Store: store, Key: []byte(key)}
}

func rigPut(store, key, value string) api.Op {
	return api.Op{Kind: api.OpPut, Store: store, Key: []byte(key), Value: []byte(value)}
}

func rigAdd(store, key string, by int64) api.Op {
	return api.Op{Kind: api.OpAdd, Store: store, Key: []byte(key), By: by}
}

func rigRequest(ops ...api.Op) *api.Request { return &api.Request{Ops: ops} }
