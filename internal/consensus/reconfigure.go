package consensus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statenode/statenode/internal/ident"
)

// ChangeKind says what a Change does.
type ChangeKind int

// A replica joins as a learner, and votes once it is promoted.
const (
	AddLearner ChangeKind = iota + 1
	Promote
	Demote
	Remove
)

// Change alters one replica's place in the configuration, if the configuration is still the one at IfIndex.
type Change struct {
	Kind    ChangeKind
	Replica ident.Replica
	IfIndex uint64
}

// holds reports whether members is as c would leave it.
func (c Change) holds(members []Member) bool {
	m, present := findMember(members, c.Replica)
	switch c.Kind {
	case AddLearner:
		return present
	case Promote:
		return m.Voter
	case Demote:
		return !m.Voter
	default:
		return !present
	}
}

// Reconfigure returns once the change is committed and applied. It fails with ErrNotLeader, ErrConfigChanged or
// ErrUnknown, or says why the change is unsafe.
func (g *Group) Reconfigure(ctx context.Context, c Change) error {
	l, _, err := g.admit(ctx)
	if err != nil {
		return err
	}
	defer l.leave()
	m := g.mark.Load()
	if m.configIndex != c.IfIndex {
		return ErrConfigChanged
	}
	if c.holds(m.members) {
		return nil
	}
	r, id, wait := l.e.raft, serverID(c.Replica), raftTimeout
	if deadline, ok := ctx.Deadline(); ok {
		wait = max(time.Until(deadline), time.Millisecond) // the library takes 0 for no limit
	}
	switch {
	case c.Kind == AddLearner:
		r.AddNonvoter(id, address(c.Replica), c.IfIndex, wait)
	case c.Kind == Promote && !l.caughtUp(c.Replica):
		return fmt.Errorf("replica %s has not caught up", c.Replica)
	case c.Kind == Promote:
		r.AddVoter(id, address(c.Replica), c.IfIndex, wait)
	case c.Replica == g.cfg.Self:
		return errors.New("the leader must hand over before it stops voting")
	case c.Kind == Demote:
		r.DemoteVoter(id, c.IfIndex, wait)
	default:
		r.RemoveServer(id, c.IfIndex, wait)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if l.until(ctx, func() bool { return g.mark.Load().configIndex != c.IfIndex }) != nil {
		return ErrUnknown
	}
	if !c.holds(g.mark.Load().members) {
		return ErrConfigChanged
	}
	return nil
}
