package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/storage"
	"github.com/statenode/statenode/snapshot"
)

// State is where a replica is in its life. It only moves forward.
type State string

// A replica is loading until its leader has sent it the state.
const (
	Loading   State = "loading"
	Serving   State = "serving"
	Quiescing State = "quiescing"
)

// Status describes a replica.
type Status struct {
	consensus.Status
	State State
	// Holds counts the readers that an unload would wait for.
	Holds int
}

// data is what a gate guards.
type data struct {
	space   storage.Space
	machine *fsm.Machine
}

// Replica is this node's copy of one partition. Its methods fail with consensus.ErrNotLeader when another replica
// should be asked.
type Replica struct {
	host      *Host
	partition int
	id        ident.Replica
	group     *consensus.Group
	gate      atomic.Pointer[snapshot.Gate[*data]]
	quiescing atomic.Bool
	// queue takes writes while the replica leads.
	queue atomic.Pointer[queue]
	// proposing counts the proposals that wait for their replies.
	proposing atomic.Int32
	applied   notify.Signal
	// serving tells that the queue has been opened.
	serving notify.Signal

	ctx    context.Context
	cancel context.CancelFunc
	// wg counts the leader's duties, and the quiescing of data that installs have replaced.
	wg sync.WaitGroup

	mu          sync.Mutex
	checkpoints map[uint64]*Pinned
}

func openReplica(h *Host, record storage.Record) (*Replica, error) {
	m, err := fsm.Open(record.Space, record.Partition)
	if err != nil {
		return nil, err
	}
	r := &Replica{host: h, partition: record.Partition, id: record.Replica, checkpoints: map[uint64]*Pinned{}}
	r.ctx, r.cancel = context.WithCancel(h.ctx)
	r.gate.Store(snapshot.NewGate(&data{record.Space, m}))
	log := h.cfg.DB.Log(r.id.Serial)
	r.group, err = h.cfg.Groups.Open(consensus.Config{
		Group: r.partition, Self: r.id, Machine: machine{r}, Log: log, Stable: log, LogBytes: h.logBytes,
		// A new leader stamps before it serves, so that it shows nothing that expired during the election.
		FirstEntry: func() []byte {
			h.cfg.AwaitClock()
			return fsm.AppendEntry(nil, h.cfg.Now(), nil)
		},
		OnCheckpoint: r.checkpoint,
	})
	if err != nil {
		r.cancel()
		return nil, err
	}
	r.wg.Go(r.leadWhenElected)
	return r, nil
}

// close stops the replica and returns its data, which nobody else has by then.
func (r *Replica) close() *data {
	r.group.Close()
	r.cancel()
	d := r.quiesce(r.gate.Load())
	r.wg.Wait()
	return d
}

func (r *Replica) quiesce(gate *snapshot.Gate[*data]) *data {
	cfg := r.host.cfg
	d := gate.Quiesce(r.host.ctx, cfg.QuiesceTimeout)
	if cfg.Unloading != nil {
		cfg.Unloading(r.partition, gate.Holds())
	}
	return d
}

// throughGate calls enter with the present gate, and again if an install replaced it meanwhile.
func (r *Replica) throughGate(enter func(*snapshot.Gate[*data]) error) error {
	for {
		gate := r.gate.Load()
		if enter(gate) == nil {
			return nil
		}
		if gate == r.gate.Load() {
			return errors.Join(consensus.ErrNotLeader, snapshot.ErrQuiescing)
		}
	}
}

func (r *Replica) use(brief func(*data)) error {
	return r.throughGate(func(g *snapshot.Gate[*data]) error { return g.Use(brief) })
}

// holdClass is Gate.Hold or Gate.HoldUpload.
type holdClass func(*snapshot.Gate[*data], context.Context) (snapshot.Hold[*data], error)

func (r *Replica) holdAs(ctx context.Context, class holdClass) (hold snapshot.Hold[*data], err error) {
	err = r.throughGate(func(g *snapshot.Gate[*data]) (err error) {
		hold, err = class(g, ctx)
		return err
	})
	return hold, err
}

// Partition returns the partition's number.
func (r *Replica) Partition() int { return r.partition }

// Group returns the replica's Raft group.
func (r *Replica) Group() *consensus.Group { return r.group }

// Status describes the replica as it is now.
func (r *Replica) Status() Status {
	s := Status{Status: r.group.Status(), State: Serving, Holds: r.gate.Load().Holds()}
	if r.quiescing.Load() {
		s.State = Quiescing
	} else if s.Applied == 0 {
		s.State = Loading
	}
	return s
}

// Read answers a query linearizably, as the leader.
func (r *Replica) Read(ctx context.Context, q *fsm.Query) (fsm.Reply, error) {
	return r.BeginRead(ctx, consensus.Witness{}).Finish(ctx, q)
}

// PendingRead is a Read whose confirmation is under way.
type PendingRead struct {
	r            *Replica
	before       consensus.Witness
	confirmation consensus.Confirmation
}

// BeginRead starts a Read. One that another replica passed on has a witness.
func (r *Replica) BeginRead(ctx context.Context, w consensus.Witness) PendingRead {
	before := r.group.Witness()
	return PendingRead{r, before, r.group.BeginConfirm(ctx, w)}
}

// Finish returns what Read does.
func (p PendingRead) Finish(ctx context.Context, q *fsm.Query) (fsm.Reply, error) {
	if err := p.confirmation.Wait(ctx); err != nil {
		return fsm.Reply{}, err
	}
	reply, err := p.r.ReadStale(q)
	// As a follower it could have applied, and now show, a write that the new leader does not show yet.
	if p.r.group.Witness() != p.before {
		return fsm.Reply{}, consensus.ErrNotLeader
	}
	return reply, err
}

// ReadStale answers a query from whatever this replica has applied.
func (r *Replica) ReadStale(q *fsm.Query) (reply fsm.Reply, err error) {
	if len(r.group.Members()) == 0 {
		return reply, consensus.ErrNotLeader // still loading
	}
	err = r.use(func(d *data) { reply = d.machine.Read(q) })
	r.host.load.add(len(reply.Results), 0)
	return reply, err
}

// Await returns, as the leader, the partition's version once it is past after, or when ctx ends.
func (r *Replica) Await(ctx context.Context, after uint64) (version uint64, err error) {
	leadership := r.group.Leadership()
	for leadership != nil && leadership.Err() == nil {
		applied := r.applied.Wait()
		if err := r.use(func(d *data) { version = d.machine.Version() }); err != nil || version > after {
			return version, err
		}
		select {
		case <-applied:
		case <-leadership.Done():
		case <-ctx.Done():
			return version, nil
		}
	}
	return 0, consensus.ErrNotLeader
}
