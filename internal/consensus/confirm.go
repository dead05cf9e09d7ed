package consensus

import (
	"context"
	"slices"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/transport"
	"github.com/statenode/statenode/internal/wire"
)

// A read is linearizable if, after it arrived, a majority of voters were still in the leader's term or an earlier one:
// then no later leader had been elected. It need not wait for the commit index, because only a leader that is ready
// shows state, and writes are answered after they are applied.

// Witness is a replica's word that its term was Term after a read arrived. Its zero value says nothing.
type Witness struct {
	Replica ident.Replica
	Term    uint64
}

// Witness vouches for a read that has arrived here and is being passed to the leader. In a group of three, that saves
// the round.
func (g *Group) Witness() Witness { return Witness{g.cfg.Self, g.ballot.term.Load()} }

// rounds numbers a leader's confirmation rounds. Reads join the next one until its first probe is sent.
type rounds struct {
	sent    uint64
	waiting []*round // ascending
}

type round struct {
	number uint64
	done   chan struct{}
}

// Confirm returns nil if a read of the machine from now on sees every write acknowledged before the call, and
// otherwise ErrNotLeader.
func (g *Group) Confirm(ctx context.Context) error { return g.BeginConfirm(ctx, Witness{}).Wait(ctx) }

// Confirmation is a Confirm that has begun. Those that begin together share their calls to other nodes.
type Confirmation struct {
	l     *leadership // nil if the replica does not lead
	round *round      // nil if none is needed
}

// BeginConfirm starts to confirm a read, which may have a witness. It waits only for a new leader to become ready.
func (g *Group) BeginConfirm(ctx context.Context, w Witness) Confirmation {
	l := g.lead.Load()
	if l == nil || (!l.ready.Load() && l.until(ctx, l.ready.Load) != nil) {
		return Confirmation{}
	}
	c := Confirmation{l: l}
	r, self := l.e.roster(), g.cfg.Self
	known := r.weight(self)
	if w.Term <= l.term && w.Replica != self {
		known += r.weight(w.Replica)
	}
	if known < r.quorum() {
		var fresh bool
		if c.round, fresh = l.joinRound(); fresh {
			l.probe(r, ident.Node(g.host.quickest.Load()))
		}
	}
	return c
}

// Wait returns what Confirm does.
func (c Confirmation) Wait(ctx context.Context) error {
	l := c.l
	if l == nil {
		return ErrNotLeader
	}
	if c.round != nil {
		select {
		case <-c.round.done:
		case <-l.ctx.Done():
		case <-ctx.Done():
		}
		// A round that is done counts even if ctx has ended, as it may have while the caller waited for another.
		if !notify.Closed(c.round.done) {
			return ErrNotLeader
		}
	}
	if l.ctx.Err() != nil || l.g.ballot.term.Load() != l.term {
		return ErrNotLeader
	}
	return nil
}

func (l *leadership) joinRound() (next *round, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.rounds.waiting); n > 0 && l.rounds.waiting[n-1].number > l.rounds.sent {
		return l.rounds.waiting[n-1], false
	}
	next = &round{number: l.rounds.sent + 1, done: make(chan struct{})}
	l.rounds.waiting = append(l.rounds.waiting, next)
	return next, true
}

// probe asks the other voters to confirm the next round: only the one on node, if there is one and it is enough.
func (l *leadership) probe(r *roster, node ident.Node) {
	self := l.g.cfg.Self
	enough := r.weight(self)+1 == r.quorum() && slices.ContainsFunc(r.voters, func(id ident.Replica) bool { return id.Node == node })
	for i, member := range r.members {
		if member.Voter && member.ID != self && (!enough || member.ID.Node == node) {
			if p := l.peer(r.servers[i].ID); p != nil {
				l.g.host.enqueueProbe(l, p)
			}
		}
	}
}

// probeAgain asks every voter if a round still waits: the one that was asked may be slow, gone or no longer enough.
func (l *leadership) probeAgain() (waiting bool) {
	l.mu.Lock()
	waiting = len(l.rounds.waiting) > 0
	l.mu.Unlock()
	if waiting {
		l.probe(l.e.roster(), 0)
	}
	return waiting
}

// seal closes the next round to further reads, and returns the number of the newest.
func (l *leadership) seal() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.rounds.waiting); n > 0 {
		l.rounds.sent = max(l.rounds.sent, l.rounds.waiting[n-1].number)
	}
	return l.rounds.sent
}

// confirmed records that p confirmed a round, which covers the earlier ones.
func (l *leadership) confirmed(p *peer, number uint64) {
	r := l.e.roster()
	l.mu.Lock()
	defer l.mu.Unlock()
	p.confirmed = max(p.confirmed, number)
	for len(l.rounds.waiting) > 0 {
		oldest, votes := l.rounds.waiting[0], r.weight(l.g.cfg.Self)
		for _, p := range l.peers {
			if p.confirmed >= oldest.number {
				votes += r.weight(p.id)
			}
		}
		if votes < r.quorum() {
			return
		}
		l.g.host.quickest.Store(uint64(p.id.Node))
		close(oldest.done)
		l.rounds.waiting = l.rounds.waiting[1:]
	}
}

// probe is one group's part in a call that confirms rounds with a node. There is one such call to a node at a time. It
// lists a serial and a term for each group, and its reply has a byte for each: whether that replica confirms.
type probe struct {
	l     *leadership
	p     *peer
	round uint64
}

func (h *Host) enqueueProbe(l *leadership, p *peer) {
	h.probeMu.Lock()
	defer h.probeMu.Unlock()
	if p.queued || h.ctx.Err() != nil {
		return
	}
	node := p.id.Node
	queue, running := h.probes[node]
	h.probes[node], p.queued = append(queue, probe{l: l, p: p}), true
	notify.Poke(h.alert)
	if !running {
		h.wg.Go(func() {
			for probes := h.takeProbes(node); len(probes) > 0; probes = h.takeProbes(node) {
				h.sendProbes(node, probes)
			}
		})
	}
}

func (h *Host) takeProbes(node ident.Node) []probe {
	h.probeMu.Lock()
	defer h.probeMu.Unlock()
	probes := h.probes[node]
	if h.probes[node] = nil; len(probes) == 0 {
		delete(h.probes, node)
	}
	for _, pr := range probes {
		pr.p.queued = false
	}
	return probes
}

func (h *Host) sendProbes(node ident.Node, probes []probe) {
	body := make([]byte, 0, 6*len(probes))
	for i, pr := range probes {
		probes[i].round = pr.l.seal()
		body = wire.AppendUint(wire.AppendUint(body, pr.p.id.Serial), pr.l.term)
	}
	// The transport ends the call if the node falls silent.
	reply, _ := h.cfg.Network.Call(h.ctx, node, transport.MethodConfirm, body)
	for i, pr := range probes {
		if i < len(reply) && reply[i] == 1 {
			pr.l.confirmed(pr.p, pr.round)
		}
	}
}

func (h *Host) answerProbe(req *transport.Request) {
	reply := make([]byte, 0, len(req.Body)/2)
	r := wire.NewReader(req.Body)
	for r.More() {
		g, term := h.group(r.Uint()), r.Uint()
		reply = wire.AppendBool(reply, g != nil && g.ballot.term.Load() <= term)
	}
	req.Reply(reply, r.Err())
}
