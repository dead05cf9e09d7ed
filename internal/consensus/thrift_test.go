package consensus

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/transport"
)

// awaitRecord waits until the leader's record of n meets a condition, given the leader's last entry.
func (r *rig) awaitRecord(leader, n *rigNode, met func(p *peer, last uint64) bool) {
	r.t.Helper()
	l := leader.lead.Load()
	p := l.peer(serverID(n.id))
	ctx, cancel := context.WithTimeout(r.t.Context(), patient)
	defer cancel()
	r.check(l.until(ctx, func() bool { return met(p, l.e.raft.LastIndex()) }))
}

func knowsAll(p *peer, last uint64) bool { return p.commit >= last }

func TestARestingVoterCommitsWhenTheOtherStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	leader, others := r.leader(r.nodes)
	leader.busy.Store(true)
	quick, resting := others[0], others[1]
	want := numbered("e", 40)
	// Its late answer is not needed, which starts its rest.
	resting.disk.syncing.Lock()
	r.write(r.nodes, want[:20]...)
	resting.disk.syncing.Unlock()
	quick.stop()
	live := []*rigNode{leader, resting}
	r.write(live, want[20:]...)
	r.await(want, live...)
}

func TestTheVoterAfterTheLeaderRestsOnlyWhenItIsBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	r.write(r.nodes, "a")
	leader, _ := r.leader(r.nodes)
	next, far := r.nodes[leader.id.Node%3], r.nodes[(leader.id.Node+1)%3]
	r.awaitRecord(leader, next, knowsAll)
	r.awaitRecord(leader, far, knowsAll)
	l := leader.lead.Load()
	p, q := l.peer(serverID(next.id)), l.peer(serverID(far.id))
	l.update(func() {
		if level, behind, other := l.isSpare(p, p.match), l.isSpare(p, p.match-1), l.isSpare(q, q.match); level || !behind || !other {
			t.Errorf("the next voter is spare: %t when level, %t when behind; the other when level: %t", level, behind, other)
		}
	})
}

func TestARestartedFollowerOfAnIdleGroupLearnsTheCommitIndex(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	leader, others := r.leader(r.nodes)
	follower := others[0]
	founded := FoundingMark([]ident.Replica{r.nodes[0].id, r.nodes[1].id, r.nodes[2].id})
	r.write(r.nodes, "a", "b")
	r.awaitRecord(leader, follower, knowsAll)
	follower.stop()
	follower.machine = &list{mark: founded} // applies are not synced
	follower.start()
	r.await([]string{"a", "b"}, follower)
}

func TestADeadFollowerDoesNotKeepALeaderInOffice(t *testing.T) {
	t.Parallel()
	r := newRig(t, 5, 0, 0)
	r.write(r.nodes, "a")
	r.await([]string{"a"}, r.nodes...)
	leader, others := r.leader(r.nodes)
	holder, full := others[0], others[1]
	r.interceptWith(func(_, to ident.Node, m transport.Method, pass func() ([]byte, error)) ([]byte, error) {
		if to == full.id.Node && m == transport.MethodRaftAppend {
			return nil, transport.ErrLost
		}
		return pass()
	})
	others[2].stop()
	others[3].stop()
	_, before := leader.log.bounds()
	ctx, cancel := context.WithCancel(t.Context())
	var proposal sync.WaitGroup
	defer proposal.Wait()
	defer cancel()
	proposal.Go(func() { _, _ = leader.Propose(ctx, []byte("open")) })
	r.awaitRecord(leader, holder, func(p *peer, _ uint64) bool { return p.match > before })
	holder.stop()
	eventually(t, "the leader of two in five steps down", func() bool { return leader.Leadership() == nil })
}

func TestANewLeaderFindsAFollowerCaughtUpWithoutAHeartbeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	r.write(r.nodes, "a")
	r.await([]string{"a"}, r.nodes...)
	old, others := r.leader(r.nodes)
	heir, slow := others[0], others[1]
	slow.machine.mu.Lock()
	resume := sync.OnceFunc(slow.machine.mu.Unlock)
	defer resume()
	r.write([]*rigNode{old}, "b")
	eventually(t, "the heir leads", func() bool {
		_ = old.Transfer(t.Context(), heir.id)
		return heir.Leadership() != nil
	})
	r.awaitRecord(heir, slow, knowsAll)
	r.interceptWith(func(from, to ident.Node, m transport.Method, pass func() ([]byte, error)) ([]byte, error) {
		if from == heir.id.Node && to == slow.id.Node && m == transport.MethodRaftUrgent {
			<-t.Context().Done()
		}
		return pass()
	})
	resume()
	eventually(t, "the leader finds all caught up", func() bool {
		return !slices.ContainsFunc(heir.Status().Members, func(m Member) bool { return !m.CaughtUp })
	})
}

func TestAnInstallAsksWhetherTheMemberIsThere(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	leader, others := r.leader(r.nodes)
	others[0].stop()
	l := leader.lead.Load()
	p := &peer{id: others[0].id, ctx: l.ctx, heard: time.Now().Add(patient)} // no heartbeat is due
	if _, err := l.install(p); err == nil || p.installing {
		t.Fatalf("an export began for a member that is gone: %v", err)
	}
}

func TestAnAppendThatWaitedDoesNotTellAFollowerThatItHasCaughtUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	r.write(r.nodes, "a")
	r.await([]string{"a"}, r.nodes...)
	leader, others := r.leader(r.nodes)
	away := others[0]
	away.stop()
	var once sync.Once
	tried, arrived := make(chan struct{}), make(chan struct{})
	r.interceptWith(func(_, to ident.Node, m transport.Method, pass func() ([]byte, error)) ([]byte, error) {
		if to != away.id.Node || m != transport.MethodRaftAppend {
			return pass()
		}
		once.Do(func() { close(tried) })
		select {
		case <-arrived:
			return nil, transport.ErrLost
		default:
		}
		reply, err := pass()
		if err == nil {
			close(arrived)
		}
		return reply, err
	})
	live := []*rigNode{leader, others[1]}
	r.write(live, "b")
	<-tried
	r.write(live, "c", "d")
	away.start()
	<-arrived
	if s := away.Status(); s.CaughtUp {
		t.Errorf("it has caught up at entry %d of %d", s.Applied, leader.Status().Applied)
	}
}
