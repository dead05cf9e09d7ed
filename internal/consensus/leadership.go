package consensus

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

// leadership is all that a replica knows as the leader of one term. It ends with the term.
type leadership struct {
	g      *Group
	e      *engine
	term   uint64
	began  time.Time
	ctx    context.Context
	cancel context.CancelFunc
	// ready is set once an entry of this term is applied, and with it all that earlier leaders committed.
	ready atomic.Bool
	// changed tells of any change to ready or the fields below, and of the end.
	changed notify.Signal

	mu        sync.Mutex
	peers     map[raft.ServerID]*peer
	proposals uint64 // how many there have been
	open      int    // proposals and changes that are not yet settled
	paused    bool   // by a transfer
	rounds    rounds
}

// peer is the leader's knowledge of another member. leadership.mu guards what changes.
type peer struct {
	id ident.Replica
	// ctx ends with the leadership, or when the member is removed.
	ctx    context.Context
	cancel context.CancelFunc

	match, commit uint64
	heard         time.Time
	lag           lag
	// silent says that a heartbeat has failed since the member was heard.
	silent bool
	// installing holds the log back, so that the member can go on from the state that it is sent.
	installing bool
	confirmed  uint64 // the last round
	queued     bool   // for a probe; Host.probeMu guards it
}

func (g *Group) beginLeadership(e *engine) {
	l := &leadership{g: g, e: e, term: e.raft.CurrentTerm(), began: time.Now(), peers: map[raft.ServerID]*peer{}}
	l.ctx, l.cancel = context.WithCancel(e.ctx)
	context.AfterFunc(l.ctx, l.changed.Broadcast)
	g.lead.Store(l)
	g.spawn(func() {
		var first []byte
		if g.cfg.FirstEntry != nil {
			first = g.cfg.FirstEntry()
		}
		l.submit(first, ticket{term: l.term})
	})
}

func (g *Group) endLeadership(l *leadership) {
	if l != nil && g.lead.CompareAndSwap(l, nil) {
		l.cancel()
		notify.Poke(g.host.alert)
		g.changed.Broadcast()
	}
}

// until waits for done, which runs under mu. It fails with ErrNotLeader if the leadership or ctx ends first.
func (l *leadership) until(ctx context.Context, done func() bool) error {
	met := false
	_ = l.changed.Until(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		met = met || (l.ctx.Err() == nil && done())
		return met || l.ctx.Err() != nil
	})
	if !met {
		return ErrNotLeader
	}
	return nil
}

// update changes fields under mu and wakes those who wait.
func (l *leadership) update(change func()) {
	l.mu.Lock()
	change()
	l.mu.Unlock()
	l.changed.Broadcast()
}

// peer returns nil for a replica that is not a member.
func (l *leadership) peer(id raft.ServerID) *peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peers[id]
	if p == nil {
		if member, ok := findMember(l.e.roster().members, replicaOf(id)); ok {
			p = &peer{id: member.ID}
			p.ctx, p.cancel = context.WithCancel(l.ctx)
			l.peers[id] = p
		}
	}
	return p
}

func (l *leadership) forget(id raft.ServerID) {
	l.update(func() {
		if p := l.peers[id]; p != nil {
			p.cancel()
			delete(l.peers, id)
		}
	})
}

// heard records an answer from p, which now holds the log up to match. It reports whether that was news, and not needed.
func (l *leadership) heard(p *peer, a answer, match uint64) (spare bool) {
	if a.term > l.term {
		// Raft steps down too, but not while its main goroutine waits for a hung disk.
		l.g.endLeadership(l)
		return false
	}
	l.update(func() {
		spare = match > p.match && l.isSpare(p, match)
		p.heard, p.commit, p.match = time.Now(), a.commit, max(p.match, match)
		p.silent = false
		p.lag.observe(a.applied, l.g.mark.Load().index)
		p.installing = p.installing && !p.lag.small()
	})
	return spare
}

func (l *leadership) caughtUp(id ident.Replica) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peers[serverID(id)]
	return p != nil && p.match > 0 && p.lag.small() && !l.g.host.cfg.Network.Down(id.Node)
}

// needs returns the last entry that every member has, and whether a live one is catching up from an install.
func (l *leadership) needs(applied uint64) (common uint64, installing bool) {
	others := len(l.e.roster().members) - 1
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.peers) < others {
		return 0, false
	}
	common = applied
	for _, p := range l.peers {
		common = min(common, p.match)
		installing = installing || (p.installing && time.Since(p.heard) < raftTimeout)
	}
	return common, installing
}
