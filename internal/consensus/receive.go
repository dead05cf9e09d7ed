package consensus

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/wire"
)

// busyApplyPause is how long a follower on a busy node lets small entries gather before it applies them.
const busyApplyPause = 200 * time.Millisecond

func (g *Group) receive(m *message) (answer, error) {
	e := g.engine.Load()
	if e == nil {
		return answer{}, errNoReplica
	}
	switch m.kind {
	case kindAppend, kindHeartbeat:
		return e.receiveAppend(m)
	case kindVote:
		// Given an ID, the library refuses a candidate whose promotion this replica missed, though the two may be the
		// only majority left. Pre-votes and polls keep removed replicas quiet.
		header := m.header()
		header.ID = nil
		reply, err := e.ask(&raft.RequestVoteRequest{
			RPCHeader: header, Term: m.term, LastLogIndex: m.index, LastLogTerm: m.indexTerm, LeadershipTransfer: m.handover,
		})
		if r, ok := reply.(*raft.RequestVoteResponse); ok {
			return answer{ok: r.Granted, term: r.Term}, err
		}
		return answer{}, err
	case kindPreVote:
		reply, err := e.ask(&raft.RequestPreVoteRequest{RPCHeader: m.header(), Term: m.term, LastLogIndex: m.index, LastLogTerm: m.indexTerm})
		if r, ok := reply.(*raft.RequestPreVoteResponse); ok {
			return answer{ok: r.Granted, term: r.Term}, err
		}
		return answer{}, err
	case kindPoll:
		return e.answerPoll(replicaOf(raft.ServerID(m.from))), nil
	case kindCampaign:
		return e.campaign(m)
	default:
		return answer{}, wire.ErrMalformed
	}
}

func (g *Group) roomToAppend() error {
	if check := g.host.cfg.RoomToAppend; check != nil && g.cfg.Group != ident.Catalog {
		return check()
	}
	return nil
}

// isProposal is false for the entries with which a term begins. They are let onto a full disk, or a group could elect no
// leader that serves reads and explains why it refuses writes.
func isProposal(l *raft.Log) bool {
	_, t := splitEntry(l.Data)
	return l.Type == raft.LogCommand && t.number != 0
}

// applyLater reports whether a follower under steady writes should not yet hear of a commit. Nobody waits for its applies,
// and many entries at once cost far less than one by one. If no entry follows, an empty append brings the news.
func (e *engine) applyLater() bool {
	g, now, pause := e.g, time.Now(), commitTimeout
	if g.host.cfg.Busy() {
		pause = busyApplyPause
	}
	_, waiting := g.log.after(g.mark.Load().index)
	if last := e.commitNews.Load(); last != nil && now.Sub(*last) < pause && waiting < applyBytes && g.cfg.Group != ident.Catalog {
		return true
	}
	e.commitNews.Store(new(now))
	return false
}

func (e *engine) receiveAppend(m *message) (answer, error) {
	req, err := e.appendRequest(m)
	if err != nil {
		return answer{}, err
	}
	reply, err := e.ask(req)
	return e.appendAnswer(m, reply, err)
}

// appendRequest puts an append or a heartbeat in the library's form. It does not wait.
func (e *engine) appendRequest(m *message) (*raft.AppendEntriesRequest, error) {
	g := e.g
	req := &raft.AppendEntriesRequest{RPCHeader: m.header(), Term: m.term}
	if m.kind == kindAppend {
		req.PrevLogEntry, req.PrevLogTerm, req.Entries = m.index, m.indexTerm, m.entries
		// What is applied matches every present leader's log, and may be gone from this one.
		if at := g.mark.Load(); m.index < at.index {
			req.PrevLogEntry, req.PrevLogTerm = at.index, at.term
			req.Entries = m.entries[min(at.index-m.index, uint64(len(m.entries))):]
		}
		// The library would commit up to its own last entry, which may be a stale one that this append has not checked.
		req.LeaderCommitIndex = min(m.commit, req.PrevLogEntry+uint64(len(req.Entries)))
		if len(req.Entries) > 0 && e.applyLater() {
			req.LeaderCommitIndex = 0
		}
	}
	if slices.ContainsFunc(req.Entries, isProposal) {
		return req, g.roomToAppend()
	}
	return req, nil
}

// appendAnswer turns the library's reply into the answer, once what it stored is durable.
func (e *engine) appendAnswer(m *message, reply any, err error) (answer, error) {
	g := e.g
	r, ok := reply.(*raft.AppendEntriesResponse)
	if !ok {
		return answer{}, err
	}
	if m.kind == kindAppend {
		g.log.WaitSynced()
	}
	applied := g.mark.Load().index
	if r.Term == m.term {
		g.common.Store(m.common)
		g.mu.Lock()
		g.lag.observe(applied, m.applied)
		g.mu.Unlock()
	}
	return answer{ok: r.Success, term: r.Term, last: r.LastLog, commit: max(e.raft.CommitIndex(), applied), applied: applied}, err
}
