package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
)

// jam is a client whose lane for writes is full, so that further writes gather until open is called.
type jam struct {
	*Client
	t    *testing.T
	node *fakeNode
	open func()
}

func startJam(t *testing.T, gather time.Duration, handle handler) *jam {
	gate := make(chan struct{})
	j := &jam{t: t, open: sync.OnceFunc(func() { close(gate) })}
	j.node = startFake(t, func(n int, w http.ResponseWriter, r *http.Request, q *api.Request) bool {
		if n < laneWidth {
			<-gate
			return false
		}
		return handle != nil && handle(n-laneWidth, w, r, q)
	})
	j.Client = j.node.connect(t, func(c *config) { c.gather, c.timeout = gather, time.Minute })
	var blockers sync.WaitGroup
	t.Cleanup(func() { j.open(); blockers.Wait() })
	for range laneWidth {
		blockers.Go(func() { _, _ = j.Put(context.Background(), "s", "first", nil) })
	}
	eventually(t, "the lane is full", func() bool { return len(j.node.requests()) == laneWidth })
	return j
}

// put returns once the write has joined the open batch. The result fails unless it is that of its own key.
func (j *jam) put(ctx context.Context, key string) <-chan error {
	done := make(chan error, 1)
	go func() {
		res, err := j.Do(ctx, PutOp("s", key, nil))
		if err == nil && string(res.Value) != key {
			err = fmt.Errorf("%s got the result of %s", key, res.Value)
		}
		done <- err
	}()
	l := &j.seeds[0].lanes[writes]
	eventually(j.t, key+" is queued", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.open != nil && slices.ContainsFunc(l.open.ops, func(op Op) bool { return string(op.Key) == key })
	})
	return done
}

func wantErrors(t *testing.T, want map[<-chan error]error) {
	t.Helper()
	for done, want := range want {
		if err := <-done; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestALoneCallDoesNotWait(t *testing.T) {
	c := startFake(t, nil).connect(t, func(c *config) { c.gather = time.Hour })
	for range 2 * laneWidth {
		if _, err := c.Put(t.Context(), "s", "k", nil); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCallsShareARequestButNotTheirFailures(t *testing.T) {
	j := startJam(t, time.Hour, func(n int, w http.ResponseWriter, _ *http.Request, q *api.Request) bool {
		return n == 1 && answer(w, q, map[int]api.Code{1: api.CodeWrongKind, 2: api.CodeUnavailable})
	})
	leaving, leave := context.WithCancel(t.Context())
	a, left := j.put(t.Context(), "a"), j.put(leaving, "left")
	b, c, d := j.put(t.Context(), "b"), j.put(t.Context(), "c"), j.put(t.Context(), "d")
	leave()
	if err := <-left; !errors.Is(err, context.Canceled) || errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("a write that was never sent gave %v", err)
	}
	if _, err := j.Put(t.Context(), "s", "", nil); !errors.Is(err, ErrInvalid) {
		t.Error(err)
	}
	if _, err := j.Get(t.Context(), "s", "read"); err != nil { // Reads do not queue behind writes.
		t.Error(err)
	}
	j.open()
	wantErrors(t, map[<-chan error]error{a: nil, b: ErrWrongKind, c: nil, d: nil})
	j.node.wantRequests(t, "first", "first", "read", "a,b,c,d", "c")
}

func TestLeavingABatchInFlight(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	j := startJam(t, time.Hour, func(int, http.ResponseWriter, *http.Request, *api.Request) bool {
		close(arrived)
		<-release
		return false
	})
	leaving, leave := context.WithCancel(t.Context())
	left, stays := j.put(leaving, "left"), j.put(t.Context(), "stays")
	j.open()
	<-arrived
	leave()
	if err := <-left; !errors.Is(err, context.Canceled) || !errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("a write that was sent gave %v", err)
	}
	close(release)
	wantErrors(t, map[<-chan error]error{stays: nil})
}

func TestARejectedBatchIsTakenApart(t *testing.T) {
	j := startJam(t, time.Hour, func(_ int, w http.ResponseWriter, _ *http.Request, q *api.Request) bool {
		return slices.ContainsFunc(q.Ops, func(op Op) bool { return string(op.Key) == "bad" }) && refuse(w, api.CodeInvalid)
	})
	good, bad := j.put(t.Context(), "good"), j.put(t.Context(), "bad")
	j.open()
	wantErrors(t, map[<-chan error]error{good: nil, bad: ErrInvalid})
}

func TestALostBatchIsUnknownToAll(t *testing.T) {
	j := startJam(t, time.Hour, func(int, http.ResponseWriter, *http.Request, *api.Request) bool { return hangUp() })
	a, b := j.put(t.Context(), "a"), j.put(t.Context(), "b")
	j.open()
	wantErrors(t, map[<-chan error]error{a: ErrOutcomeUnknown, b: ErrOutcomeUnknown})
	j.node.wantRequests(t, "first", "first", "a,b")
}

func TestSlowRequestsDoNotHoldUpLaterCalls(t *testing.T) {
	if _, err := startJam(t, maxGather, nil).Put(t.Context(), "s", "k", nil); err != nil {
		t.Fatal(err)
	}
}

func TestCloseFailsTheCallsThatWait(t *testing.T) {
	j := startJam(t, time.Hour, nil)
	waiting := j.put(t.Context(), "a")
	j.Close()
	j.open()
	wantErrors(t, map[<-chan error]error{waiting: ErrClosed})
	j.node.wantRequests(t, "first", "first")
}

func TestManyCallersEachGetTheirOwnAnswerOnce(t *testing.T) {
	const callers, calls = 64, 50
	f := startFake(t, nil)
	c := f.connect(t)
	var mu sync.Mutex
	most := map[string]int{} // how often each write may have been sent
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			value := make([]byte, 8)
			for i := range calls {
				key := fmt.Sprint(caller, "-", i)
				ctx, cancel := context.WithCancel(t.Context())
				if caller%4 == 0 {
					time.AfterFunc(rand.N(time.Millisecond), cancel)
				}
				res, err := c.Do(ctx, PutOp("s", key, value))
				value[0]++ // The race detector sees it if the client still reads this.
				if err == nil && string(res.Value) != key || err != nil && ctx.Err() == nil {
					t.Errorf("%s: got %q, %v", key, res.Value, err)
				}
				cancel()
				if err == nil || errors.Is(err, ErrOutcomeUnknown) {
					mu.Lock()
					most[key] = 1
					mu.Unlock()
				}
			}
		})
	}
	running.Wait()
	for key := range strings.FieldsFuncSeq(strings.Join(f.requests(), ","), func(r rune) bool { return r == ',' }) {
		if most[key]--; most[key] < 0 {
			t.Errorf("%s was sent twice, or reported as not applied", key)
		}
	}
}
