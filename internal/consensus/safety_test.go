package consensus

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/transport"
)

// Each test here shows a way in which hashicorp/raft, used as documented, loses data or reads stale state.

func TestALearnerCannotConfirmARead(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 1, 0)
	leader, _ := r.leader(r.nodes)
	learner := r.nodes[3]
	r.change(leader, AddLearner, learner)
	r.write(r.nodes, "a")
	r.await([]string{"a"}, learner)
	r.check(leader.Confirm(t.Context()))

	r.isolate(leader, learner)
	if err := leader.BeginConfirm(t.Context(), learner.Witness()).Wait(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("a leader with only a learner confirmed a read: %v", err)
	}
}

func TestAnAcknowledgementFromBeforeAReadCannotConfirmIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	old, others := r.leader(r.nodes)
	answered, release := make(chan struct{}, 2), make(chan struct{})
	r.interceptWith(func(from, _ ident.Node, m transport.Method, pass func() ([]byte, error)) ([]byte, error) {
		reply, err := pass()
		if from == old.id.Node && m == transport.MethodConfirm && err == nil {
			answered <- struct{}{}
			<-release
		}
		return reply, err
	})
	var reads sync.WaitGroup
	defer reads.Wait()
	reads.Go(func() { _ = old.Confirm(t.Context()) })
	<-answered
	<-answered

	r.isolate(old)
	r.write(others, "new")
	late := make(chan error, 1)
	reads.Go(func() { late <- old.Confirm(t.Context()) })
	eventually(t, "the late read waits", func() bool {
		l := old.lead.Load()
		if l == nil {
			return true
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.rounds.waiting) == 2
	})
	close(release)
	if err := <-late; !errors.Is(err, ErrNotLeader) {
		t.Fatalf("a deposed leader confirmed a read: %v", err)
	}
}

func TestAWitnessFromALaterTermConfirmsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	old, others := r.leader(r.nodes)
	r.isolate(old)
	r.write(others, "new")
	if err := old.BeginConfirm(t.Context(), others[0].Witness()).Wait(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("a deposed leader confirmed a read: %v", err)
	}
}

// stuckLog blocks StoreLogs, and with it Raft's main goroutine.
type stuckLog struct {
	*disk
	entered, release chan struct{}
}

func (l stuckLog) StoreLogs(logs []*raft.Log) error {
	close(l.entered)
	<-l.release
	return l.disk.StoreLogs(logs)
}

func TestAHeartbeatCannotChangeTheTermUnderTheMainGoroutine(t *testing.T) {
	t.Parallel()
	n := lone(t)
	stuck := stuckLog{n.disk, make(chan struct{}), make(chan struct{})}
	n.log.Log = stuck
	var wg sync.WaitGroup
	wg.Go(func() {
		n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, entries: commands(2, 2, "a")})
	})
	<-stuck.entered
	beat := make(chan struct{})
	wg.Go(func() {
		n.hear(message{kind: kindHeartbeat, term: 9})
		close(beat)
	})
	select {
	case <-beat:
		t.Errorf("a heartbeat moved the term to %d in the middle of an append", n.Status().Term)
	case <-time.After(200 * time.Millisecond):
	}
	close(stuck.release)
	wg.Wait()
	if term := n.Status().Term; term != 9 {
		t.Errorf("the term is %d", term)
	}
}

// dyingStable loses every write after the first few.
type dyingStable struct {
	*disk
	writes int
}

func (s *dyingStable) Set(key, value []byte) error {
	if s.writes--; s.writes < 0 {
		return nil
	}
	return s.disk.Set(key, value)
}

func TestACrashWithinAVoteGivesItToNobodyElse(t *testing.T) {
	t.Parallel()
	for survived := range 4 {
		n := lone(t)
		n.hear(message{kind: kindVote, term: 2, index: 2, indexTerm: 1})
		n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, entries: commands(2, 2, "a")})
		n.ballot.store = &dyingStable{n.disk, survived}
		third := []byte(n.rig.nodes[2].id.String())
		a, err := n.receive(&message{kind: kindVote, from: third, term: 3, index: 3, indexTerm: 2, handover: true})
		if err != nil || !a.ok {
			t.Fatalf("the vote was not granted: %v", err)
		}
		n.stop()
		n.start()
		if n.hear(message{kind: kindVote, term: 3, index: 2, indexTerm: 1}).ok {
			t.Fatalf("after %d writes, the last term's candidate got the vote with a log that is behind", survived)
		}
	}
}

func TestAnEmptyAppendDoesNotCommitAStaleTail(t *testing.T) {
	t.Parallel()
	n := lone(t)
	n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, entries: commands(2, 2, "a", "stale")})
	if a := n.hear(message{kind: kindAppend, term: 3, index: 3, indexTerm: 2, commit: 4}); !a.ok || a.commit != 3 {
		t.Fatalf("answer %+v, want a commit index of 3", a)
	}
	n.hear(message{kind: kindAppend, term: 3, index: 3, indexTerm: 2, commit: 4, entries: commands(3, 3, "b")})
	n.hear(message{kind: kindAppend, term: 3, index: 4, indexTerm: 3, commit: 4})
	n.rig.await([]string{"a", "b"}, n)
}

func TestAWipedReplicaCannotVoteAsItsOldSelf(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	a, others := r.leader(r.nodes)
	b, c := others[0], others[1]
	c.stop()
	r.write([]*rigNode{a, b}, "acknowledged")
	a.stop()
	b.stop()
	old := b.id
	b.id.Serial, b.machine, b.disk = 99, &list{}, newDisk()
	b.start()
	c.start()
	r.check(c.WaitUp(t.Context(), old.Node))
	vote := &message{kind: kindVote, term: 50, index: 2, indexTerm: 1, handover: true}
	if answer, err := c.send(t.Context(), old, vote); err == nil {
		t.Fatalf("the new replica answered for the old: %+v", answer)
	}
	a.start()
	r.write([]*rigNode{a, c}, "later")
	r.await([]string{"acknowledged", "later"}, a, c)
}

func installed(n *rigNode, index, term uint64, entries ...string) (Staged, *mark) {
	at := *n.mark.Load()
	at.index, at.term = index, term
	return &stagedList{n.machine, entries}, &at
}

func TestACrashRightAfterAnInstallLeavesAWorkingReplica(t *testing.T) {
	t.Parallel()
	for _, index := range []uint64{4, 10} { // within the old log, and past it
		n := lone(t)
		n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, entries: commands(2, 2, "x", "y", "z")})
		state, at := installed(n, index, 3, "a")
		n.stop()
		n.rig.check(state.Commit(at.encode()))
		n.start()
		next := message{kind: kindAppend, term: 3, index: index, indexTerm: 3, commit: index + 1, entries: commands(index, 3, "b")}
		if a := n.hear(next); !a.ok {
			t.Fatalf("the append after entry %d was rejected: %+v", index, a)
		}
		n.rig.await([]string{"a", "b"}, n)
	}
}

func TestReleasedEntriesDoNotComeBackAfterAnInstall(t *testing.T) {
	t.Parallel()
	n := lone(t)
	n.disk.keepsReleased.Store(true)
	large := strings.Repeat("x", maxTrimStep)
	n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, common: 5, entries: commands(2, 2, large, large, "z")})
	n.hear(message{kind: kindAppend, term: 2, index: 5, indexTerm: 2, common: 5, commit: 5})
	eventually(t, "the log's head is released", func() bool { first, _ := n.log.bounds(); return first == 5 })
	n.rig.check(n.adopt(installed(n, 10, 3, "a")))
	n.stop()
	n.start()
	if first, last := n.log.bounds(); first != 10 || last != 10 {
		t.Fatalf("the log has %d to %d", first, last)
	}
}

func TestAnInstallOverAConflictingTailIsNotRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 1<<10)
	old, others := r.leader(r.nodes)
	r.isolate(old)
	ctx, cancel := context.WithCancel(t.Context())
	var proposals sync.WaitGroup
	for _, entry := range numbered("lost", maxOpen) {
		proposals.Go(func() { _, _ = old.Propose(ctx, []byte(entry)) })
	}
	eventually(t, "the old leader has a long tail", func() bool { _, last := old.log.bounds(); return last > maxOpen })
	cancel()
	proposals.Wait()

	want := numbered("kept", maxOpen*2/3) // more than the log keeps, and fewer than the tail has
	r.write(others, want...)
	r.isolate()
	r.await(want, old)
	r.write(others, "after")
	r.await(append(want, "after"), old)
	if _, installs := old.machine.read(); installs != 1 {
		t.Fatalf("%d installs, want 1", installs)
	}
}

func TestALateInstallDiscardsNoAcknowledgedEntry(t *testing.T) {
	t.Parallel()
	n := lone(t)
	n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, entries: commands(2, 2, "a", "b", "c")})
	n.rig.check(n.adopt(installed(n, 3, 2, "a")))
	if a := n.hear(message{kind: kindAppend, term: 2, index: 5, indexTerm: 2, commit: 5}); !a.ok {
		t.Fatalf("the tail is gone: %+v", a)
	}
	n.rig.await([]string{"a", "b", "c"}, n)
	n.rig.check(n.adopt(installed(n, 3, 2, "a")))
	if got, _ := n.machine.read(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Fatalf("an old state replaced a newer one: %q", got)
	}
}

func TestNothingCommitsBeforeAMajorityHasSynced(t *testing.T) {
	t.Parallel()
	for _, slow := range []string{"leader", "follower", "sole voter"} {
		r := newRig(t, map[bool]int{true: 1, false: 2}[slow == "sole voter"], 0, 0)
		leader, others := r.leader(r.nodes)
		held := leader.disk
		if slow == "follower" {
			held = others[0].disk
		}
		held.syncing.Lock()
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
		_, err := leader.Propose(ctx, []byte("a"))
		cancel()
		held.syncing.Unlock()
		if err == nil {
			t.Fatalf("a write was acknowledged before the %s had synced it", slow)
		}
	}
}
