package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/client"
	"github.com/statenode/statenode/internal/clustertest"
	"github.com/statenode/statenode/internal/node"
)

// steppedClock is the wall clock of some nodes, which a test moves ahead instead of waiting.
type steppedClock struct{ ahead atomic.Int64 }

func (s *steppedClock) now() time.Time              { return time.Now().Add(time.Duration(s.ahead.Load())) }
func (s *steppedClock) set(_ int, cfg *node.Config) { cfg.Hooks.Clock = s.now }

// partitionTimes returns each partition's clock, which shows in the deadline of a key written now.
func (c *stateCluster) partitionTimes() (times []time.Time) {
	c.t.Helper()
	const ttl = 1000 * time.Hour
	for p := range statePartitions {
		key := keyOnPartition(p)
		results := c.batch(client.PutOp("clock", key, nil, client.TTL(ttl)), client.GetOp("clock", key))
		times = append(times, time.UnixMicro(results[1].Expires).Add(-ttl))
	}
	return times
}

// step moves the clock ahead, and waits until the nodes believe it.
func (c *stateCluster) step(clock *steppedClock, d time.Duration) {
	c.t.Helper()
	clock.ahead.Add(int64(d))
	goal := clock.now().Add(-time.Second)
	clustertest.Eventually(c.t, func() error {
		if times := c.partitionTimes(); slices.ContainsFunc(times, goal.After) {
			return fmt.Errorf("the partitions' clocks are %v, not yet %v", times, goal)
		}
		return nil
	})
}

var everyKind = []api.Kind{api.KindValue, api.KindCounter, api.KindList, api.KindMap}

// writeGeneration writes n entries to the store of each kind. Lists and maps keep all generations under the same keys.
func (c *stateCluster) writeGeneration(generation string, n int, options ...client.OpOption) {
	c.t.Helper()
	for _, kind := range everyKind {
		ops := make([]api.Op, n)
		for i := range ops {
			store, id, shared := kind.String(), fmt.Sprint(generation, "/", i), fmt.Sprint(i%20)
			switch kind {
			case api.KindValue:
				ops[i] = client.PutOp(store, id, nil, options...)
			case api.KindCounter:
				ops[i] = client.AddOp(store, id, 1, options...)
			case api.KindList:
				ops[i] = client.AppendOp(store, shared, []byte(id), options...)
			case api.KindMap:
				ops[i] = client.PutOp(store, shared, []byte(id), append(options, client.Field(id))...)
			}
		}
		c.batch(ops...)
	}
}

// expectGenerations fails the test unless every store holds exactly so many entries of each generation, each once.
func (c *stateCluster) expectGenerations(when string, want map[string]int) {
	c.t.Helper()
	for _, kind := range everyKind {
		got, seen := map[string]int{}, map[string]bool{}
		for entry, err := range c.next().Scan(c.t.Context(), kind.String(), "") {
			c.check(err)
			id := string(entry.Key)
			if kind == api.KindList || kind == api.KindMap {
				id = string(entry.Value)
			}
			if seen[id] || (kind == api.KindCounter && entry.Count != 1) {
				c.t.Fatalf("%s: %s has %s twice", when, kind, id)
			}
			generation, _, _ := strings.Cut(id, "/")
			seen[id] = true
			got[generation]++
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			c.t.Fatalf("%s: %s holds %v, want %v", when, kind, got, want)
		}
	}
}

func (c *stateCluster) setTTL(ttl time.Duration) {
	c.t.Helper()
	for _, kind := range everyKind {
		_, err := c.next().PatchStore(c.t.Context(), kind.String(), api.StorePatch{TTL: new(api.Duration(ttl))})
		c.check(err)
	}
}

func TestTTLSwitchesOnAndOffAcrossARestartAMoveAndARestore(t *testing.T) {
	t.Parallel()
	const n, minute = 10_000, time.Minute
	clock := new(steppedClock)
	c := startWithSpare(t, clock.set)
	c.create(api.Store{Name: "clock"})
	for _, kind := range everyKind {
		c.create(api.Store{Name: kind.String(), Kind: kind})
	}
	c.writeGeneration("old", n)
	c.writeGeneration("own", 100, client.TTL(1000*minute))
	c.step(clock, 100*minute)

	c.setTTL(60 * minute)
	c.step(clock, 40*minute)
	c.writeGeneration("new", n)
	c.CrashAll()
	c.check(c.Found())
	c.expectGenerations("40 minutes after the switch, restarted", map[string]int{"old": n, "own": 100, "new": n})

	// TTL goes off while the sweeps have hardly begun.
	c.step(clock, 25*minute)
	c.setTTL(0)
	c.moveLeader(0)
	c.step(clock, 200*minute)
	c.expectGenerations("long after switching off, moved", map[string]int{"own": 100, "new": n})

	c.setTTL(60 * minute)
	c.step(clock, 30*minute)
	c.writeGeneration("last", 100)
	c.Verify()
	id := c.snapshot()
	c.CrashAll()
	clock.ahead.Add(int64(20 * minute))
	c = c.restore(id, clock.set)
	c.expectGenerations("50 minutes after the second switch, restored", map[string]int{"own": 100, "new": n, "last": 100})
	c.step(clock, 15*minute)
	c.expectGenerations("65 minutes after the second switch", map[string]int{"own": 100, "last": 100})
	c.step(clock, 600*minute)
	c.expectGenerations("at the end", map[string]int{})
}

func TestALoneWriteExpiresWithNoOtherAfterIt(t *testing.T) {
	t.Parallel()
	c := startWithSpare(t, new(steppedClock).set)
	c.create(api.Store{Name: "s"})
	for range 3 { // a new leader looks once by itself
		c.batch(client.PutOp("s", "k", nil, client.TTL(50*time.Millisecond)))
		clustertest.Eventually(t, func() error {
			if c.batch(client.GetOp("s", "k"))[0].Found {
				return errors.New("the key is still there")
			}
			return nil
		})
	}
}

func TestOneWrongClockExpiresNothingEarly(t *testing.T) {
	t.Parallel()
	var clocks [3]steppedClock
	c := startStateCluster(t, 3, func(i int, cfg *node.Config) { clocks[i].set(i, cfg) })
	c.create(api.Store{Name: "clock"})
	for _, kind := range everyKind {
		c.create(api.Store{Name: kind.String(), Kind: kind, TTL: api.Duration(30 * time.Minute)})
	}
	c.WaitSettled()
	c.writeGeneration("before", 50)
	wrong, want := c.Index(c.placeOf(0).Leader), map[string]int{"before": 50}
	check := func(generation string) {
		t.Helper()
		c.writeGeneration(generation, 50)
		want[generation] = 50
		before := time.Now()
		for p, now := range c.partitionTimes() {
			if now.Before(before.Add(-time.Second)) || now.After(time.Now().Add(time.Second)) {
				t.Fatalf("%s: partition %d's clock is off by %s", generation, p, time.Until(now))
			}
		}
		c.expectGenerations(generation, want)
	}

	clocks[wrong].ahead.Store(int64(time.Hour))
	check("ahead")
	clustertest.Eventually(t, func() error {
		for _, p := range c.Status(wrong).Partitions {
			if p.Leader == c.Name(wrong) {
				return fmt.Errorf("the node with the wrong clock still leads partition %d", p.ID)
			}
		}
		return nil
	})
	c.CrashAll()
	c.check(c.Found())
	check("restarted")

	clocks[wrong].ahead.Store(0)
	wrong = c.Index(c.placeOf(0).Leader)
	c.WaitSettled()
	clocks[wrong].ahead.Store(int64(-time.Hour))
	check("behind")
}
