package consensus

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

const defaultLogBytes = 16 << 20

// Config describes one replica.
type Config struct {
	Group   ident.Group
	Self    ident.Replica
	Machine Machine
	Log     Log
	Stable  Stable
	// LogBytes is how much log is kept for a member that is behind. One that is further behind gets an install.
	LogBytes int64
	// FirstEntry, if set, gives an entry that a new leader applies before it serves.
	FirstEntry func() []byte
	// OnCheckpoint, if set, is called between two applies when the machine is exactly at a Checkpoint's entry.
	OnCheckpoint func(index uint64)
}

// Group is this node's replica of one Raft group.
type Group struct {
	cfg    Config
	host   *Host
	id     []byte
	logger *slog.Logger
	log    *logStore
	ballot *ballot

	ctx    context.Context
	cancel context.CancelFunc

	// lifeMu is held while Raft is started or stopped. It is taken before mu.
	lifeMu sync.Mutex
	// engine is nil while Raft is stopped.
	engine atomic.Pointer[engine]
	lead   atomic.Pointer[leadership]
	leader atomic.Pointer[ident.Replica]
	mark   atomic.Pointer[mark]
	// common is the last entry that every member is known to have.
	common  atomic.Uint64
	polling atomic.Bool
	// settledTerm is the last term whose leader this replica has known.
	settledTerm atomic.Uint64

	changed notify.Signal
	applies notify.Meter

	mu      sync.Mutex
	wg      sync.WaitGroup
	pending []proposal
	lag     lag // behind the leader
}

// Open starts a replica. Its machine is empty, founded with FoundingMark, or as an earlier run left it.
func (h *Host) Open(cfg Config) (*Group, error) {
	if cfg.LogBytes == 0 {
		cfg.LogBytes = defaultLogBytes
	}
	g := &Group{
		cfg: cfg, host: h, id: []byte(cfg.Self.String()), logger: h.cfg.Logger.With("group", cfg.Group),
	}
	g.leader.Store(&ident.Replica{})
	g.ctx, g.cancel = context.WithCancel(h.ctx)
	var err error
	if g.ballot, err = openBallot(cfg.Stable); err == nil {
		if g.log, err = openLogStore(cfg.Log); err == nil {
			g.log.syncLater = g.hasOtherVoters
			err = g.start()
		}
	}
	if err != nil {
		g.cancel()
		return nil, fmt.Errorf("open replica %s: %w", cfg.Self, err)
	}
	h.mu.Lock()
	h.groups[cfg.Self.Serial] = g
	h.mu.Unlock()
	notify.Poke(h.alert)
	return g, nil
}

// hasOtherVoters reports whether a commit needs another replica's acknowledgement, which waits for this one's sync.
func (g *Group) hasOtherVoters() bool {
	e := g.engine.Load()
	return e != nil && len(e.roster().voters) > 1
}

// spawn runs work in a goroutine that Close waits for, unless the group is closed.
func (g *Group) spawn(work func()) bool {
	if !g.enter() {
		return false
	}
	go func() {
		defer g.wg.Done()
		work()
	}()
	return true
}

// enter makes Close wait for a call of g.wg.Done, unless the group is closed.
func (g *Group) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.wg.Add(1)
	return true
}

// Close stops the replica. Once it returns, the machine is not applied to or exported, and the stores are not used.
// Closing twice is harmless.
func (g *Group) Close() {
	g.host.mu.Lock()
	delete(g.host.groups, g.cfg.Self.Serial)
	g.host.mu.Unlock()
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.lifeMu.Lock()
	g.stop()
	g.lifeMu.Unlock()
	g.wg.Wait()
	g.log.WaitSynced()
}

// Self returns this replica's ID.
func (g *Group) Self() ident.Replica { return g.cfg.Self }

// Leader returns the replica that this one takes for the leader, or zero.
func (g *Group) Leader() ident.Replica { return *g.leader.Load() }

// Members returns the committed configuration, which the caller must not change.
func (g *Group) Members() []Member { return g.mark.Load().members }

// Leadership returns a context that ends with this replica's term as leader. It is nil unless the replica leads and has
// applied all that earlier leaders committed.
func (g *Group) Leadership() context.Context {
	if l := g.lead.Load(); l != nil && l.ready.Load() {
		return l.ctx
	}
	return nil
}

// Changed returns a channel that is closed when Leader, Leadership or the configuration next changes.
func (g *Group) Changed() <-chan struct{} { return g.changed.Wait() }

// ApplyProgress reports whether entries are being applied, and how many batches have been.
func (g *Group) ApplyProgress() (busy bool, done uint64) { return g.applies.Progress() }

// Status describes a replica.
type Status struct {
	Group   ident.Group
	Self    ident.Replica
	Leader  ident.Replica
	Leading bool
	Term    uint64
	Applied uint64
	// CaughtUp says that the replica leads, or has lately had all that its leader had applied.
	CaughtUp bool
	// NewLeader says that the replica has led so briefly that a member that is not CaughtUp may only have yet to say so.
	NewLeader bool
	// Members is the committed configuration, which the entry at ConfigIndex set.
	ConfigIndex uint64
	Members     []Member
	LogBytes    int64
}

// Status describes the replica as it is now.
func (g *Group) Status() Status {
	m := g.mark.Load()
	s := Status{
		Group: g.cfg.Group, Self: g.cfg.Self, Leader: g.Leader(), Term: g.ballot.term.Load(), Applied: m.index,
		ConfigIndex: m.configIndex, Members: slices.Clone(m.members), LogBytes: g.log.size(),
	}
	l := g.lead.Load()
	if l == nil || !l.ready.Load() {
		g.mu.Lock()
		defer g.mu.Unlock()
		s.CaughtUp = !s.Leader.IsZero() && g.lag.small()
		return s
	}
	s.Leading, s.CaughtUp, s.NewLeader = true, true, time.Since(l.began) < maxLag
	for i, member := range s.Members {
		s.Members[i].CaughtUp = member.ID == s.Self || l.caughtUp(member.ID)
	}
	return s
}

// maxLag is how old a state a replica may have and still count as caught up.
const maxLag = 2 * time.Second

// lag measures in time how far a replica is behind its leader: under steady writes it is always some entries behind.
type lag struct {
	// target is what the leader had applied at sampled. The replica has all that the leader had at reached.
	target           uint64
	sampled, reached time.Time
}

func (l *lag) observe(replica, leader uint64) {
	now := time.Now()
	switch {
	case replica >= leader:
		l.reached = now
	case replica >= l.target:
		l.reached = l.sampled
	default:
		return
	}
	l.target, l.sampled = leader, now
}

func (l *lag) small() bool { return time.Since(l.reached) < maxLag }
