package consensus

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/transport"
)

const (
	// maxAppendBytes bounds an append of more than one entry. The library bounds only their number.
	maxAppendBytes = 4 << 20
	retryPause     = 20 * time.Millisecond
	maxRetryPause  = raftTimeout / 4
)

func (e *engine) Consumer() <-chan raft.RPC     { return e.inbox }
func (e *engine) LocalAddr() raft.ServerAddress { return address(e.g.cfg.Self) }

func (e *engine) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }
func (e *engine) DecodePeer(b []byte) raft.ServerAddress                  { return raft.ServerAddress(b) }

// SetHeartbeatHandler declines the library's fast path. That changes the term beside the main goroutine, which lets a
// deposed leader write entries under its successor's term.
func (e *engine) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines, because the library's pipeline can deadlock after a rejection.
func (e *engine) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// TimeoutNow is unused: see Transfer.
func (e *engine) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return ErrNotLeader
}

func (g *Group) send(ctx context.Context, to ident.Replica, m *message) (answer, error) {
	m.to, m.from = to.Serial, g.id
	method := transport.MethodRaftAppend
	if m.kind != kindAppend {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, raftTimeout)
		defer cancel()
		method = transport.MethodRaftUrgent
	}
	body := g.host.buffers.Get().(*[]byte)
	defer g.host.buffers.Put(body)
	*body = m.append((*body)[:0])
	reply, err := g.host.cfg.Network.Call(ctx, to.Node, method, *body)
	if err != nil {
		return answer{}, err
	}
	return decodeAnswer(reply)
}

func (e *engine) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	a, err := e.g.send(e.ctx, replicaOf(id), &message{
		kind: kindVote, term: req.Term, index: req.LastLogIndex, indexTerm: req.LastLogTerm, handover: req.LeadershipTransfer,
	})
	resp.Term, resp.Granted = a.term, a.ok
	return err
}

func (e *engine) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	a, err := e.g.send(e.ctx, replicaOf(id), &message{kind: kindPreVote, term: req.Term, index: req.LastLogIndex, indexTerm: req.LastLogTerm})
	if err != nil {
		return errNoReplica // the library reads some error texts as a vote granted
	}
	resp.Term, resp.Granted = a.term, a.ok
	return nil
}

// follower returns the leadership of term and its record of a member, or nils if either is gone.
func (e *engine) follower(term uint64, id raft.ServerID) (*leadership, *peer) {
	if l := e.g.lead.Load(); l != nil && l.term == term {
		return l, l.peer(id)
	}
	return nil, nil
}

// insist repeats attempt until it succeeds or p is gone. If the library saw the failures it would back off for up to
// ten seconds, and a member that returned would get nothing for as long.
func (l *leadership) insist(p *peer, attempt func() (answer, error)) (answer, error) {
	for pause := retryPause; ; pause = min(pause+retryPause, maxRetryPause) {
		a, err := attempt()
		if err == nil {
			return a, nil
		}
		if network := l.g.host.cfg.Network; network.Down(p.id.Node) {
			_ = network.WaitUp(p.ctx, p.id.Node) // fails only as Sleep does
			pause = 0
		}
		if !notify.Sleep(p.ctx, pause) {
			return a, err
		}
	}
}

func (e *engine) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	l, p := e.follower(req.Term, id)
	if p == nil {
		return ErrNotLeader
	}
	var a answer
	var err error
	switch isHeartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0; {
	case isHeartbeat && l.awaitBeat(p):
		a, err = l.heartbeat(p)
	case isHeartbeat, l.withhold(p, req):
		a = answer{ok: true, term: l.term}
	default:
		a, err = l.replicate(p, req)
	}
	// A rejection means only that the logs differ, which is no reason to back off.
	*resp = raft.AppendEntriesResponse{Term: a.term, LastLog: a.last, Success: a.ok, NoRetryBackoff: true}
	return err
}

// tell sends m with the leader's position as it is now, by which p judges whether it has caught up. An append may have
// waited long for p to return.
func (l *leadership) tell(p *peer, m *message) (answer, error) {
	m.term, m.applied, m.common = l.term, l.g.mark.Load().index, l.g.common.Load()
	return l.g.send(p.ctx, p.id, m)
}

func (l *leadership) heartbeat(p *peer) (answer, error) {
	a, err := l.tell(p, &message{kind: kindHeartbeat})
	if err == nil {
		l.heard(p, a, 0)
	} else {
		l.update(func() { p.silent = true })
	}
	return a, err
}

// replicate sends req, in pieces if it is large.
func (l *leadership) replicate(p *peer, req *raft.AppendEntriesRequest) (answer, error) {
	m := &message{kind: kindAppend, index: req.PrevLogEntry, indexTerm: req.PrevLogTerm, commit: req.LeaderCommitIndex}
	for rest := req.Entries; ; {
		n, size := 0, 0
		for n < len(rest) && (n == 0 || size+len(rest[n].Data) <= maxAppendBytes) {
			size += len(rest[n].Data)
			n++
		}
		m.entries, rest = rest[:n], rest[n:]
		a, err := l.insist(p, func() (answer, error) { return l.tell(p, m) })
		if err != nil {
			return a, err
		}
		if !a.ok {
			l.heard(p, a, 0)
			return a, nil
		}
		spare := l.heard(p, a, m.index+uint64(n))
		if len(rest) == 0 {
			if spare && size <= maxRestBytes {
				l.rest(p)
			}
			// Raft counts the leader's own copy as stored, so it may not see this acknowledgement until that is true.
			l.g.log.WaitSynced()
			return a, nil
		}
		m.index, m.indexTerm = m.entries[n-1].Index, m.entries[n-1].Term
	}
}
