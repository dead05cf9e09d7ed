package consensus

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/notify"
)

// The library sends each entry to each member at once, and wakes a dozen times a second for each even when there is
// nothing to send. With many groups that is most of a node's work. It waits for every call, so this file holds calls back.

const (
	// beat is the period of a node's heartbeats.
	beat = raftTimeout / 4
	// A voter that commits do not need rests for up to maxRests times restTime. Two of those are the most that a write is
	// delayed when a voter that is needed stalls. Rests end on a beat, so that all groups' appends share a packet and a sync.
	restTime = 20 * time.Millisecond
	maxRests = 5
	// maxRestBytes is an append so large that gathering more would save nothing.
	maxRestBytes = 256 << 10
)

// awaitBeat waits for the instant at which all the node's groups send their heartbeats, in one write to each peer. It
// reports whether p needs one: appends serve as well.
func (l *leadership) awaitBeat(p *peer) (due bool) {
	if !notify.Sleep(p.ctx, notify.UntilBeat(beat)) {
		return true // to fail
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(p.heard) > beat/2
}

// knows reports whether an empty req would tell p nothing, and its answer would tell the leader nothing: p has said that it has
// all of it, has caught up, and still answers.
func (l *leadership) knows(p *peer, req *raft.AppendEntriesRequest) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return p.match >= req.PrevLogEntry && p.commit >= req.LeaderCommitIndex && p.lag.small() && !p.silent
}

// withhold keeps req back while p knows it. It returns true once the library may have more to send, and false if req must
// be sent after all. The library takes an answer that is made up for a sign of life, so a silent member gets none.
func (l *leadership) withhold(p *peer, req *raft.AppendEntriesRequest) bool {
	for len(req.Entries) == 0 {
		grew, changed := l.g.log.grew.Wait(), l.changed.Wait()
		if p.ctx.Err() != nil || !l.knows(p, req) {
			break
		}
		if _, last := l.g.log.bounds(); last != req.PrevLogEntry || req.LeaderCommitIndex < last {
			return true
		}
		select {
		case <-grew:
		case <-changed:
		case <-p.ctx.Done():
		}
	}
	return false
}

// rest lets entries gather for a voter of a busy node, for as long as the others commit them without it. If those fall
// behind, p's next answer is needed, and they rest instead.
func (l *leadership) rest(p *peer) {
	var seen uint64 // the log's end before the last pause
	for range maxRests {
		l.mu.Lock()
		match, needed := p.match, l.paused || !l.storedWithout(p, seen)
		l.mu.Unlock()
		last, bytes := l.g.log.after(match)
		if needed || last >= match+maxAppendEntries/2 || bytes > maxRestBytes || !l.g.host.cfg.Busy() || !notify.Sleep(p.ctx, notify.UntilBeat(restTime)) {
			return
		}
		seen = last
	}
}

// isSpare reports whether p, which has just stored the log up to match, may rest. A leader's next nodes in the ring of IDs
// rest only when they are behind, so that all its groups write to the same nodes, and share their packets and syncs.
// It needs l.mu.
func (l *leadership) isSpare(p *peer, match uint64) bool {
	r, self, nearer := l.e.roster(), l.g.cfg.Self.Node, 0
	for _, id := range r.voters {
		if id.Node-self < p.id.Node-self {
			nearer++
		}
	}
	if nearer < r.quorum() {
		match++
	}
	return l.storedWithout(p, match)
}

// storedWithout reports whether p is a voter, and a majority without it has the log up to index. So the majority that
// is furthest ahead never rests. It needs l.mu.
func (l *leadership) storedWithout(p *peer, index uint64) bool {
	r := l.e.roster()
	votes := r.weight(l.g.cfg.Self)
	for _, other := range l.peers {
		if other != p && other.match >= index {
			votes += r.weight(other.id)
		}
	}
	return votes >= r.quorum() && r.votes(p.id)
}
