package consensus

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/wire"
)

const (
	markVersion = 1
	// foundingIndex is where a new group's log starts. No replica ever holds entry 1, so one that joins always gets the
	// state by an install, founders' restored data included.
	foundingIndex = 2
)

// Member is a replica in a group's configuration.
type Member struct {
	ID    ident.Replica
	Voter bool
	// CaughtUp is known only on the leader.
	CaughtUp bool
}

// mark is a machine's position in its log. It is immutable, and stored as varints: version, index, term, index of the
// configuration, number of members, then each member's node, serial and whether it votes.
type mark struct {
	index, term uint64
	configIndex uint64
	members     []Member
}

// FoundingMark returns the mark with which every founder of a group starts. The first voter leads first.
func FoundingMark(voters []ident.Replica) []byte {
	m := mark{index: foundingIndex, term: 1, configIndex: 1}
	for _, id := range voters {
		m.members = append(m.members, Member{ID: id, Voter: true})
	}
	return m.encode()
}

func (m *mark) encode() []byte {
	b := append(make([]byte, 0, 96), markVersion)
	b = wire.AppendUint(wire.AppendUint(wire.AppendUint(b, m.index), m.term), m.configIndex)
	b = wire.AppendLen(b, len(m.members))
	for _, member := range m.members {
		b = wire.AppendUint(wire.AppendUint(b, uint64(member.ID.Node)), member.ID.Serial)
		b = wire.AppendBool(b, member.Voter)
	}
	return b
}

func decodeMark(b []byte) (*mark, error) {
	if len(b) == 0 {
		return &mark{}, nil
	}
	r := wire.NewReader(b)
	if version := r.Byte(); version != markVersion {
		return nil, fmt.Errorf("the log position has format %d, but this release reads %d", version, markVersion)
	}
	m := &mark{index: r.Uint(), term: r.Uint(), configIndex: r.Uint(), members: make([]Member, r.Count())}
	for i := range m.members {
		m.members[i] = Member{ID: ident.Replica{Node: ident.Node(r.Uint()), Serial: r.Uint()}, Voter: r.Bool()}
	}
	if err := r.Done(); err != nil {
		return nil, fmt.Errorf("the log position is damaged: %w", err)
	}
	return m, nil
}

// advance returns the mark after logs, and the payloads among them that the machine must apply.
func (m mark) advance(logs []*raft.Log) (next *mark, payloads [][]byte, tickets []ticket) {
	for _, l := range logs {
		m.index, m.term = l.Index, l.Term
		switch l.Type {
		case raft.LogConfiguration:
			m.configIndex, m.members = l.Index, membersOf(raft.DecodeConfiguration(l.Data))
		case raft.LogCommand:
			// An entry counts only in the term for which it was proposed; see Propose.
			if payload, t := splitEntry(l.Data); t.term == l.Term && len(payload) > 0 {
				payloads, tickets = append(payloads, payload), append(tickets, t)
			}
		}
	}
	return &m, payloads, tickets
}

func (m *mark) snapshotMeta() *raft.SnapshotMeta {
	meta := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Index: m.index, Term: m.term, ConfigurationIndex: m.configIndex}
	for _, member := range m.members {
		server := raft.Server{Suffrage: raft.Nonvoter, ID: serverID(member.ID), Address: address(member.ID)}
		if member.Voter {
			server.Suffrage = raft.Voter
		}
		meta.Configuration.Servers = append(meta.Configuration.Servers, server)
	}
	return meta
}

func serverID(id ident.Replica) raft.ServerID { return raft.ServerID(id.String()) }

// address is the ID again: Raft compares votes by address, so it must never change. Gossip knows the real one.
func address(id ident.Replica) raft.ServerAddress { return raft.ServerAddress(id.String()) }

// replicaOf returns the zero Replica for the empty ID with which Raft says "no leader".
func replicaOf(id raft.ServerID) (r ident.Replica) {
	if r.UnmarshalText([]byte(id)) != nil {
		return ident.Replica{}
	}
	return r
}

func membersOf(c raft.Configuration) []Member {
	members := make([]Member, len(c.Servers))
	for i, s := range c.Servers {
		members[i] = Member{ID: replicaOf(s.ID), Voter: s.Suffrage == raft.Voter}
	}
	return members
}

// roster is the latest configuration in a replica's log, committed or not. Quorums are counted in it.
type roster struct {
	servers []raft.Server
	members []Member
	voters  []ident.Replica
	// stored is the log's lastConfig from before the roster was read.
	stored uint64
}

func newRoster(c raft.Configuration) *roster {
	r := &roster{servers: c.Servers, members: membersOf(c)}
	for _, m := range r.members {
		if m.Voter {
			r.voters = append(r.voters, m.ID)
		}
	}
	return r
}

func (r *roster) quorum() int                 { return len(r.voters)/2 + 1 }
func (r *roster) votes(id ident.Replica) bool { return slices.Contains(r.voters, id) }

func (r *roster) weight(id ident.Replica) int {
	if r.votes(id) {
		return 1
	}
	return 0
}

func findMember(members []Member, id ident.Replica) (Member, bool) {
	i := slices.IndexFunc(members, func(m Member) bool { return m.ID == id })
	if i < 0 {
		return Member{}, false
	}
	return members[i], true
}
