package consensus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/transport"
)

func TestAProposalLearnsItsFateAfterLeadershipIsLost(t *testing.T) {
	t.Parallel()
	for _, reached := range []bool{false, true} {
		r := newRig(t, 3, 0, 0)
		r.write(r.nodes, "first")
		r.await([]string{"first"}, r.nodes...)
		old, others := r.leader(r.nodes)
		_, last := old.log.bounds()
		r.interceptWith(func(from, to ident.Node, m transport.Method, pass func() ([]byte, error)) ([]byte, error) {
			if from != old.id.Node || m != transport.MethodRaftAppend {
				return pass()
			}
			if reached {
				// An earlier append must be answered, or the leader would repeat that and never send the entry.
				reply, err := pass()
				if _, now := r.nodes[to-1].log.bounds(); now <= last {
					return reply, err
				}
			}
			return nil, transport.ErrLost
		})
		fate := make(chan error, 1)
		go func() {
			_, err := old.Propose(t.Context(), []byte("open"))
			fate <- err
		}()
		holders, want, wantErr := []*rigNode{old}, []string{"first", "next"}, ErrNotLeader
		if reached {
			holders, want, wantErr = r.nodes, []string{"first", "open", "next"}, nil
		}
		for _, n := range holders {
			eventually(t, "the entry is logged", func() bool { _, now := n.log.bounds(); return now > last })
		}
		r.isolate(old)
		r.write(others, "next")
		r.isolate()
		if err := <-fate; !errors.Is(err, wantErr) {
			t.Fatalf("got %v, want %v", err, wantErr)
		}
		r.await(want, r.nodes...)
	}
}

func TestOffersDoNotWaitForAHungDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 0, 0)
	leader, _ := r.leader(r.nodes)
	want, fates := numbered("e", maxOpen), make(chan error, maxOpen)
	leader.disk.syncing.Lock()
	for _, entry := range want {
		leader.Offer(t.Context(), []byte(entry), func(_ any, err error) { fates <- err })
	}
	ctx, cancel := context.WithTimeout(t.Context(), restTime)
	defer cancel()
	leader.Offer(ctx, []byte("too many"), func(_ any, err error) {
		if !errors.Is(err, ErrNotLeader) {
			t.Errorf("an entry past the limit got %v", err)
		}
	})
	leader.disk.syncing.Unlock()
	for range want {
		r.check(<-fates)
	}
	r.await(want, leader)
}

func TestTransfersUnderWritesLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 0)
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	var want []string
	writer.Go(func() {
		for ctx.Err() == nil {
			want = append(want, fmt.Sprint(len(want)))
			r.write(r.nodes, want[len(want)-1])
		}
	})
	for done := 0; done < 10; {
		leader, others := r.leader(r.nodes)
		if leader.Transfer(t.Context(), others[done%2].id) == nil {
			done++
		}
	}
	cancel()
	writer.Wait()
	r.await(want, r.nodes...)
}

func TestAReplicaIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 1, 0)
	r.write(r.nodes, "a")
	leader, others := r.leader(r.nodes)
	source, target := others[0], r.nodes[3]
	stale := leader.Status().ConfigIndex
	if err := leader.Reconfigure(t.Context(), Change{Kind: Promote, Replica: target.id, IfIndex: stale}); err == nil {
		t.Fatal("a replica with no data was made a voter")
	}
	r.change(leader, AddLearner, target)
	r.awaitCaughtUp(leader, target)
	if err := leader.Reconfigure(t.Context(), Change{Kind: Remove, Replica: source.id, IfIndex: stale}); !errors.Is(err, ErrConfigChanged) {
		t.Fatalf("a change from an old view: %v", err)
	}
	r.change(leader, Promote, target)
	r.change(leader, Remove, source)
	source.stop()
	leader.stop()
	r.write(others[1:], "b")
	r.await([]string{"a", "b"}, others[1:]...)
}

func TestTheLogIsCutByBytes(t *testing.T) {
	t.Parallel()
	const budget = 64 << 10
	r := newRig(t, 3, 0, budget)
	leader, others := r.leader(r.nodes)
	away, live := others[0], []*rigNode{leader, others[1]}
	padding := strings.Repeat("x", 1<<10)

	away.stop()
	want := numbered(padding, 20)
	r.write(live, want...)
	away.start()
	r.await(want, away)
	if _, installs := away.machine.read(); installs != 0 {
		t.Fatal("a member that was briefly away got an install")
	}

	away.stop()
	r.write(live, numbered(padding, 300)...)
	want = append(want, numbered(padding, 300)...)
	r.await(want, live...)
	for _, n := range live {
		eventually(t, "the log is within its budget", func() bool {
			first, _ := n.disk.FirstIndex()
			last, _ := n.disk.LastIndex()
			return n.Status().LogBytes <= budget && (last-first)<<10 <= budget
		})
	}
	away.start()
	r.await(want, away)
}

func TestLargeEntriesAreSentInPieces(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, 0, 1<<30)
	leader, others := r.leader(r.nodes)
	others[0].stop()
	want := numbered(strings.Repeat("x", 3<<20), transport.MaxBody/(3<<20)+1)
	r.write([]*rigNode{leader, others[1]}, want...)
	others[0].start()
	r.await(want, others[0])
}

func TestReplayAppliesTheWholeTail(t *testing.T) {
	t.Parallel()
	n := lone(t)
	n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, commit: 3, entries: commands(2, 2, "a", "b", "c")})
	n.rig.await([]string{"a"}, n)
	n.stop()
	tail, err := ReadTail(n.disk, n.machine.Mark())
	n.rig.check(err)
	n.rig.check(tail.Replay(func(entries [][]byte, mark []byte) error {
		_, err := n.machine.Apply(entries, mark)
		return err
	}))
	if got, _ := n.machine.read(); !slices.Equal(got, []string{"a", "b", "c"}) || tail.Last != (Position{2, 5}) {
		t.Fatalf("replayed %q up to %v", got, tail.Last)
	}
}

func TestBoltNamesADamagedEntry(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "raft.db")
	b, err := OpenBolt(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(b.StoreLog(&raft.Log{Index: 1, Term: 1, Data: []byte("precious")}), b.Close()); err != nil {
		t.Fatal(err)
	}
	file, _ := os.ReadFile(path)
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(string(file), "precious", "previous")), 0o600); err != nil {
		t.Fatal(err)
	}
	if b, err = OpenBolt(path); err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if _, err := openLogStore(b); err == nil || !strings.Contains(err.Error(), path) {
		t.Fatalf("got %v", err)
	}
}

func TestBoltNamesADamagedListOfFreePages(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "raft.db")
	b, err := OpenBolt(path)
	if err != nil {
		t.Fatal(err)
	}
	err = b.StoreLogs(commands(0, 1, numbered(strings.Repeat("x", 1<<10), 40)...))
	if err = errors.Join(err, b.Release(30, 0), b.Close(), CheckBolt(path)); err != nil {
		t.Fatal(err)
	}
	// A page starts with its number (8 bytes), flags (2), count (2) and overflow (4).
	const flagsAt, firstFreeAt, freeListFlag = 8, 16, 0x10
	file, _ := os.ReadFile(path)
	for page := range slices.Chunk(file, os.Getpagesize()) {
		if page[flagsAt] == freeListFlag {
			page[firstFreeAt] ^= 0x10
		}
	}
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := CheckBolt(path); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
		t.Fatalf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add((&message{kind: kindAppend, to: 1, from: []byte("a"), term: 2, entries: commands(0, 2, "x")}).append(nil))
	f.Add((&answer{ok: true, term: 3}).encode())
	f.Add(FoundingMark([]ident.Replica{{Node: 1, Serial: 2}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		roundTrip(t, b, decodeMessage, func(m *message) []byte { return m.append(nil) })
		roundTrip(t, b, decodeAnswer, func(a answer) []byte { return a.encode() })
		if len(b) > 0 {
			roundTrip(t, b, decodeMark, (*mark).encode)
		}
	})
}

func roundTrip[T any](t *testing.T, b []byte, decode func([]byte) (T, error), encode func(T) []byte) {
	if v, err := decode(b); err == nil {
		if again, err := decode(encode(v)); err != nil || !reflect.DeepEqual(v, again) {
			t.Fatalf("%+v came back as %+v: %v", v, again, err)
		}
	}
}
