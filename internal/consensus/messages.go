package consensus

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/wire"
)

type messageKind byte

const (
	kindAppend messageKind = iota + 1
	kindHeartbeat
	kindVote
	kindPreVote
	kindCampaign
	kindPoll
	kindInstall
)

// message is any request between two replicas. Each kind uses the fields that it needs.
type message struct {
	kind messageKind
	// to is the target's serial. A later replica of the same group on the same node never answers for an earlier one.
	to   uint64
	from []byte // a server ID
	term uint64
	// index and indexTerm name the entry before an append's, or a candidate's last.
	index, indexTerm uint64
	commit           uint64
	// applied is the leader's mark, and common the last entry that every member has.
	applied, common uint64
	// handover says that a vote need not wait for the present leader to fail.
	handover bool
	entries  []*raft.Log
	mark     []byte
}

func (m *message) append(b []byte) []byte {
	size := 96 + len(m.mark)
	for _, e := range m.entries {
		size += 16 + len(e.Data)
	}
	b = wire.AppendBytes(wire.AppendUint(append(slices.Grow(b, size), byte(m.kind)), m.to), m.from)
	for _, v := range [...]uint64{m.term, m.index, m.indexTerm, m.commit, m.applied, m.common} {
		b = wire.AppendUint(b, v)
	}
	b = wire.AppendLen(wire.AppendBytes(wire.AppendBool(b, m.handover), m.mark), len(m.entries))
	for _, e := range m.entries {
		b = wire.AppendBytes(append(wire.AppendUint(b, e.Term), byte(e.Type)), e.Data)
	}
	return b
}

func decodeMessage(b []byte) (*message, error) {
	r := wire.NewReader(b)
	m := &message{
		kind: messageKind(r.Byte()), to: r.Uint(), from: r.Bytes(),
		term: r.Uint(), index: r.Uint(), indexTerm: r.Uint(), commit: r.Uint(), applied: r.Uint(), common: r.Uint(),
		handover: r.Bool(), mark: r.Bytes(), entries: make([]*raft.Log, r.Len(maxAppendEntries)),
	}
	for i := range m.entries {
		m.entries[i] = &raft.Log{Index: m.index + 1 + uint64(i), Term: r.Uint(), Type: raft.LogType(r.Byte()), Data: r.Bytes()}
	}
	return m, r.Done()
}

func (m *message) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: m.from, Addr: m.from}
}

// answer is the reply to any message.
type answer struct {
	// ok is an append's or an install's success, a vote granted, or a poll's "I have no leader either".
	ok   bool
	term uint64
	// last and lastTerm name the replica's last entry.
	last, lastTerm  uint64
	commit, applied uint64
	// busy says, to a poll, that the replica leads or that an election is under way; unfit, that it should not lead.
	busy, unfit bool
}

func (a *answer) encode() []byte {
	b := wire.AppendBool(make([]byte, 0, 32), a.ok)
	for _, v := range [...]uint64{a.term, a.last, a.lastTerm, a.commit, a.applied} {
		b = wire.AppendUint(b, v)
	}
	return wire.AppendBool(wire.AppendBool(b, a.busy), a.unfit)
}

func decodeAnswer(b []byte) (answer, error) {
	r := wire.NewReader(b)
	a := answer{
		ok: r.Bool(), term: r.Uint(), last: r.Uint(), lastTerm: r.Uint(), commit: r.Uint(), applied: r.Uint(),
		busy: r.Bool(), unfit: r.Bool(),
	}
	return a, r.Done()
}
