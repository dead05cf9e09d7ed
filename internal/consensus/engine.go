package consensus

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// raftTimeout is the library's heartbeat, election and lease timeout. It is only the fallback for election.go, so it
	// is long, which keeps idle groups cheap.
	raftTimeout = 2 * time.Second
	// commitTimeout is how soon followers hear of a commit that no append follows.
	commitTimeout    = 50 * time.Millisecond
	maxAppendEntries = 64
	// applyBytes of entries are applied at a time, so that what is decoded is still in the processor's cache when it is used.
	applyBytes = 128 << 10
)

var (
	errNoSnapshots = errors.New("the library's snapshots are not used")
	errBusy        = errors.New("the replica is waiting for its disk")
)

// engine is one run of the library for a group: its transport, its FSM and its snapshot store.
type engine struct {
	g      *Group
	raft   *raft.Raft
	inbox  chan raft.RPC
	ctx    context.Context
	cancel context.CancelFunc
	// started is closed once raft is set, which is after the library's goroutines start.
	started chan struct{}
	// settled is a roster from when no change was on its way.
	settled atomic.Pointer[roster]
	// commitNews is when an append with entries last passed its commit index on.
	commitNews atomic.Pointer[time.Time]
	failed     bool // used by the FSM's goroutine only

	campaignMu   sync.Mutex
	campaignedIn uint64
	campaignedAt time.Time
}

// start runs Raft from the machine's mark. Raft is told that the mark is its last snapshot, so the two cannot disagree,
// whenever a crash came.
func (g *Group) start() error {
	m, err := decodeMark(g.cfg.Machine.Mark())
	if err != nil {
		return err
	}
	g.mark.Store(m)
	if err := g.log.align(m); err != nil {
		return err
	}
	// The mark's term is not news of an election, and is restored from the mark if it is lost.
	g.ballot.term.Store(max(g.ballot.term.Load(), m.term))

	commitNews := commitTimeout
	if g.cfg.Group == ident.Catalog {
		commitNews /= 5 // nodes wait for their own copy of the catalog
	}
	e := &engine{g: g, inbox: make(chan raft.RPC), started: make(chan struct{})}
	e.ctx, e.cancel = context.WithCancel(g.ctx)
	e.raft, err = raft.NewRaft(&raft.Config{
		ProtocolVersion:          raft.ProtocolVersionMax,
		LocalID:                  serverID(g.cfg.Self),
		HeartbeatTimeout:         raftTimeout,
		ElectionTimeout:          raftTimeout,
		LeaderLeaseTimeout:       raftTimeout,
		CommitTimeout:            commitNews,
		MaxAppendEntries:         maxAppendEntries,
		BatchApplyCh:             true,
		SnapshotInterval:         24 * time.Hour,
		SnapshotThreshold:        math.MaxUint64,
		NoSnapshotRestoreOnStart: true,
		NoLegacyTelemetry:        true,
		Logger:                   raftLogger(g.logger),
	}, e, g.log, g.ballot, markStore{g}, e)
	if err != nil {
		e.cancel()
		return err
	}
	// An observer's filter runs on Raft's main goroutine and misses nothing, unlike its channel.
	e.raft.RegisterObserver(raft.NewObserver(nil, false, e.observe))
	close(e.started)
	g.engine.Store(e)
	return nil
}

// stop ends Raft's goroutines. The fate of open proposals can no longer be read from the log.
func (g *Group) stop() {
	e := g.engine.Swap(nil)
	if e == nil {
		return
	}
	stopped := e.raft.Shutdown()
	e.cancel()
	_ = stopped.Error() // always nil
	g.endLeadership(g.lead.Load())
	g.setLeader(ident.Replica{})
	g.settle(func(ticket) bool { return true }, ErrUnknown)
}

func (e *engine) observe(o *raft.Observation) bool {
	g := e.g
	switch data := o.Data.(type) {
	case raft.RaftState:
		g.endLeadership(g.lead.Load())
		if data == raft.Leader {
			g.beginLeadership(e)
		}
	case raft.LeaderObservation:
		g.setLeader(replicaOf(data.LeaderID))
	case raft.PeerObservation:
		if l := g.lead.Load(); l != nil && data.Removed {
			l.forget(data.Peer.ID)
		}
	}
	return false
}

func (g *Group) setLeader(id ident.Replica) {
	if g.leader.Store(&id); !id.IsZero() {
		g.settledTerm.Store(g.ballot.term.Load())
	}
	notify.Poke(g.host.alert)
	g.changed.Broadcast()
}

// roster asks the library, which allocates for it, only while a change is on its way.
func (e *engine) roster() *roster {
	stored := e.g.log.lastConfig.Load()
	if r := e.settled.Load(); r != nil && r.stored == stored {
		return r
	}
	<-e.started
	applied := e.g.mark.Load().index >= stored
	r := newRoster(e.raft.GetConfiguration().Configuration())
	if r.stored = stored; applied {
		e.settled.Store(r)
	}
	return r
}

// ask passes a request to Raft's main goroutine.
func (e *engine) ask(command any) (any, error) {
	replies := make(chan raft.RPCResponse, 1)
	rpc := raft.RPC{Command: command, RespChan: replies}
	if !e.tryAsk(rpc) {
		select {
		case e.inbox <- rpc:
		case <-time.After(raftTimeout): // or heartbeats would pile up for as long as a disk hangs
			return nil, errBusy
		case <-e.ctx.Done():
			return nil, errNoReplica
		}
	}
	reply := <-replies // the main goroutine answers whatever it takes
	return reply.Response, reply.Error
}

// tryAsk passes a request to Raft's main goroutine if that is idle.
func (e *engine) tryAsk(rpc raft.RPC) bool {
	select {
	case e.inbox <- rpc:
		return true
	default:
		return false
	}
}

// ApplyBatch implements raft.BatchingFSM.
func (e *engine) ApplyBatch(logs []*raft.Log) []any {
	for rest := logs; len(rest) > 0 && !e.failed; {
		size := 0
		n := 1 + slices.IndexFunc(rest, func(l *raft.Log) bool {
			size += len(l.Data)
			return size >= applyBytes || isCheckpoint(l)
		})
		if n == 0 {
			n = len(rest)
		}
		if err := e.g.apply(rest[:n]); err != nil {
			e.failed = true
			e.g.host.cfg.Fail(err)
		}
		rest = rest[n:]
	}
	return make([]any, len(logs))
}

func (e *engine) Apply(l *raft.Log) any               { return e.ApplyBatch([]*raft.Log{l})[0] }
func (e *engine) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }
func (e *engine) Restore(io.ReadCloser) error         { return errNoSnapshots }

// markStore is the raft.SnapshotStore. Its one snapshot is the machine as it is now.
type markStore struct{ g *Group }

func (s markStore) List() ([]*raft.SnapshotMeta, error) {
	if m := s.g.mark.Load(); m.index > 0 {
		return []*raft.SnapshotMeta{m.snapshotMeta()}, nil
	}
	return nil, nil
}

// Open gives no data: InstallSnapshot exports a view that is at least as new.
func (s markStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return s.g.mark.Load().snapshotMeta(), io.NopCloser(strings.NewReader("")), nil
}

func (markStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNoSnapshots
}

// raftLogger keeps the library's messages for debugging: it logs every failed heartbeat of every group as an error.
func raftLogger(log *slog.Logger) hclog.Logger {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	return hclog.FromStandardLogger(slog.NewLogLogger(log.Handler(), slog.LevelDebug), &hclog.LoggerOptions{Name: "raft"})
}
