package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

const (
	watchInterval = 30 * time.Millisecond
	pollTimeout   = 250 * time.Millisecond
	// electionGrace is how long an election is left alone before another is started.
	electionGrace = 400 * time.Millisecond
	// A transfer holds writes back for at most drainTimeout and handoverTimeout together.
	drainTimeout    = 300 * time.Millisecond
	handoverTimeout = 500 * time.Millisecond
)

// watchLeaders starts elections as soon as the transport knows that a leader's node is down, long before the library's
// timers would. It also ends the leaderships of a node that is stuck and has not handed them over: its heartbeats need
// no disk, so they would keep anyone else from leading. And it hurries reads that wait.
func (h *Host) watchLeaders() {
	for stuckFor := time.Duration(0); ; {
		down := h.cfg.Network.NextDown()
		if stuckFor += watchInterval; !h.cfg.Stuck() {
			stuckFor = 0
		}
		if troubled := h.lookAtGroups(stuckFor > drainTimeout+handoverTimeout); !troubled && stuckFor == 0 {
			select {
			case <-h.alert:
			case <-down:
				continue
			case <-time.After(notify.UntilBeat(beat)):
				continue
			case <-h.ctx.Done():
			}
		}
		if !notify.Sleep(h.ctx, watchInterval) {
			return
		}
	}
}

// lookAtGroups reports whether a group has no leader, or a read waits.
func (h *Host) lookAtGroups(resign bool) (troubled bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, g := range h.groups {
		if l := g.lead.Load(); l != nil && resign && g.hasOtherVoters() {
			g.endLeadership(l)
		} else if l != nil && l.probeAgain() {
			troubled = true
		}
		if g.leaderless() {
			if troubled = true; g.polling.CompareAndSwap(false, true) {
				g.spawn(g.findLeader)
			}
		}
	}
	return troubled
}

func (g *Group) leaderless() bool {
	leader := g.Leader()
	return g.lead.Load() == nil && (leader.IsZero() || leader == g.cfg.Self || g.host.cfg.Network.Down(leader.Node))
}

func (g *Group) findLeader() {
	defer g.polling.Store(false)
	for pause := watchInterval; g.leaderless(); {
		if e := g.engine.Load(); e != nil && e.poll() {
			// Growing pauses let an election finish however slow the disks are.
			pause = min(2*pause, raftTimeout)
		}
		if !notify.Sleep(g.ctx, pause+rand.N(pause)) {
			return
		}
	}
}

// poll asks the voters whether they have lost the leader too. If a majority has, it tells the one with the best log to
// campaign, and returns true. Like a pre-vote it disturbs nothing otherwise. Everyone picks the same voter, so votes
// are not split.
func (e *engine) poll() bool {
	g, r := e.g, e.roster()
	if !r.votes(g.cfg.Self) {
		return false
	}
	ctx, cancel := context.WithTimeout(e.ctx, pollTimeout)
	defer cancel()
	answers := make([]answer, len(r.voters))
	var wg sync.WaitGroup
	for i, id := range r.voters {
		if id == g.cfg.Self {
			answers[i] = e.answerPoll(id)
		} else if !g.host.cfg.Network.Down(id.Node) {
			wg.Go(func() { answers[i], _ = g.send(ctx, id, &message{kind: kindPoll}) })
		}
	}
	wg.Wait()

	best, agree := 0, 0
	for i, a := range answers {
		if a.busy {
			return false
		}
		if a.ok {
			if agree++; agree == 1 || a.outranks(answers[best]) {
				best = i
			}
		}
	}
	if agree < r.quorum() {
		return false
	}
	m := &message{kind: kindCampaign, term: answers[best].term}
	if id := r.voters[best]; id == g.cfg.Self {
		_, _ = e.campaign(m)
	} else {
		_, _ = g.send(e.ctx, id, m) // a failure shows as no leader, and the poll is repeated
	}
	return true
}

func (a answer) outranks(b answer) bool {
	if c := cmp.Or(cmp.Compare(a.lastTerm, b.lastTerm), cmp.Compare(a.last, b.last)); c != 0 {
		return c > 0
	}
	return b.unfit && !a.unfit
}

func (e *engine) answerPoll(from ident.Replica) answer {
	g := e.g
	var last raft.Log
	_, index := g.log.bounds()
	_ = g.log.GetLog(index, &last) // an empty log ranks last
	term := g.ballot.term.Load()
	electing := g.settledTerm.Load() < term && time.Since(*g.ballot.changedAt.Load()) < electionGrace
	return answer{
		// A leader that asks has restarted or stepped down.
		ok:   (g.leaderless() || g.Leader() == from) && !g.host.cfg.Stuck(),
		busy: g.lead.Load() != nil || electing,
		term: term, last: last.Index, lastTerm: last.Term, unfit: g.host.cfg.Unfit(),
	}
}

// campaign starts an election at once. The library obeys TimeoutNow from anyone at any time, so the checks are here.
func (e *engine) campaign(m *message) (answer, error) {
	g := e.g
	e.campaignMu.Lock()
	defer e.campaignMu.Unlock()
	term := g.ballot.term.Load()
	repeated := term == e.campaignedIn && time.Since(e.campaignedAt) < electionGrace
	// A replica whose demotion is not committed may have the only log that can win.
	committed, _ := findMember(g.Members(), g.cfg.Self)
	if m.term != term || repeated || g.lead.Load() != nil || (!committed.Voter && !e.roster().votes(g.cfg.Self)) {
		return answer{term: term}, nil
	}
	e.campaignedIn, e.campaignedAt = term, time.Now()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	if e.raft.State() != raft.Follower {
		// A candidate would wait out its timer. News of a later term, which is always safe, makes it a follower.
		if _, err := e.ask(&raft.AppendEntriesRequest{RPCHeader: header, Term: term + 1}); err != nil {
			return answer{}, err
		}
	}
	_, err := e.ask(&raft.TimeoutNowRequest{RPCHeader: header})
	return answer{ok: true, term: term}, err
}

// Transfer hands leadership to a voter that is caught up, and returns once this replica no longer leads. Writes wait
// meanwhile, and then fail with ErrNotLeader. The library's own transfer can leave a replica refusing writes for good.
func (g *Group) Transfer(ctx context.Context, to ident.Replica) error {
	l := g.lead.Load()
	if l == nil {
		return ErrNotLeader
	}
	if to == g.cfg.Self {
		return nil
	}
	p := l.peer(serverID(to))
	if p == nil || !l.e.roster().votes(to) || !l.caughtUp(to) {
		return fmt.Errorf("replica %s is not a voter that has caught up", to)
	}
	if err := l.until(ctx, func() bool {
		free := !l.paused
		l.paused = true
		return free
	}); err != nil {
		return err
	}
	defer l.update(func() { l.paused = false })

	drain, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	level := func() bool { return p.match >= l.e.raft.LastIndex() }
	// A write that a hung disk keeps open must not keep the leadership here too.
	if l.until(drain, func() bool { return l.open == 0 && level() }) != nil && l.until(drain, level) != nil {
		return fmt.Errorf("replica %s did not catch up in time", to)
	}
	handover, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	a, err := g.send(handover, to, &message{kind: kindCampaign, term: l.term})
	if err == nil && a.ok {
		_ = l.until(handover, func() bool { return false })
	}
	if l.ctx.Err() == nil {
		return errors.Join(fmt.Errorf("replica %s did not take over in time", to), err)
	}
	return nil
}
