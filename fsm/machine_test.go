package fsm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/storage"
)

func TestNewerStoreIsNotADeletedOne(t *testing.T) {
	r := newRig(t, 0)
	c := once("k", batchOf(values, putOp("a", "1"), putOp("b", "2")))
	c.Revision, c.StoreIDs[1] = 2, 5
	scan := Query{Kind: QueryScan, Store: 5, Revision: 2}
	expect(t, "write is behind", r.refused(c, api.CodeUnavailable).Behind, true)
	expect(t, "scan is behind", r.ask(scan).Behind, true)
	expect(t, "get is behind", r.ask(Query{Kind: QueryBatch, Revision: 2, Ops: []api.Op{getOp("a")}, StoreIDs: []uint64{5}}).Behind, true)
	expect(t, "anything applied", r.get(values, "a").Found || r.underTag(tagMemo) > 0, false)

	r.setPolicy(time.Hour, time.Hour)
	expect(t, "write", codeOf(r.ok(c).Results[1].Err), api.CodeStoreNotFound)
	expect(t, "scan", codeOf(r.ask(scan).Err), api.CodeStoreNotFound)

	r.ok(Revise(Revision{Number: 9}))
	expect(t, "an older revision is ignored", r.ok(Revise(allKinds())).Revision, 9)
	expect(t, "keys of deleted stores", r.underTag(tagStore), 0)
}

func TestReplyLimitRefusesBeforeApplying(t *testing.T) {
	r := newRig(t, 0)
	big := strings.Repeat("x", api.MaxValueBytes)
	r.ok(commitOf(values, putOp("big", big)))
	ops := append([]api.Op{putOp("k", "v")}, slices.Repeat([]api.Op{getOp("big")}, 5)...)
	expect(t, "op_index", *r.refused(commitOf(values, ops...), api.CodeTooLarge).Err.OpIndex, 5)
	expect(t, "applied", r.get(values, "k").Found, false)
	results := r.ok(batchOf(values, append(ops, putOp("l", "v"))...)).Results
	expect(t, "in a batch", [3]api.Code{codeOf(results[4].Err), codeOf(results[5].Err), codeOf(results[6].Err)}, [3]api.Code{"", api.CodeTooLarge, ""})

	r.fill(lists, 5, func(int) api.Op { return appendOp("l", big) })
	page := r.get(lists, "l")
	expect(t, "a page stops at the limit", len(page.Items) == 4 && page.Cursor != "", true)
	scan := Query{Kind: QueryScan, Store: lists, MaxBytes: 100}
	expect(t, "a strict scan is empty", len(r.ask(scan).Rows) == 0 && r.ask(scan).More, true)
	scan.AtLeastOne = true
	expect(t, "rows", len(r.ask(scan).Rows), 1)
}

func TestMassExpiryIsSweptInSmallSteps(t *testing.T) {
	const n = 5000
	r := newRig(t, 0)
	r.fill(dicts, n, func(i int) api.Op { return fieldOp("before ttl", fmt.Sprint(i), "v") })
	r.setPolicy(time.Second, 0)
	r.fill(values, n, func(i int) api.Op { return putOp(fmt.Sprint(i), "v") })
	r.ok(commitOf(counters, addOp("n", 1)))
	expect(t, "due", r.NextDue(), r.now+second)
	r.wait(time.Second)
	expect(t, "found before any sweep", r.get(values, "1").Found || r.get(dicts, "before ttl").Found, false)

	before := r.underTag(tagStore)
	r.ok(Tick())
	expect(t, "one tick's work is bounded", before-r.underTag(tagStore) <= 2*r.txn.limits.sweepWork, true)
	expect(t, "a small store waits for no large one", r.inSection(counters, sectionData), 0)
	r.drain()
	expect(t, "keys left, besides each store's progress", r.underTag(tagStore), 4)
	expect(t, "due", r.NextDue(), 0)
}

// countingReader counts the lookups and the pairs that pass through it.
type countingReader struct {
	storage.Reader
	reads *int
}

type countingIterator struct {
	storage.Iterator
	reads *int
}

func (c countingReader) Get(key []byte) ([]byte, bool, error) {
	*c.reads++
	return c.Reader.Get(key)
}

func (c countingReader) NewIter(lower, upper []byte) (storage.Iterator, error) {
	it, err := c.Reader.NewIter(lower, upper)
	return countingIterator{it, c.reads}, err
}

func (c countingIterator) Value() []byte {
	*c.reads++
	return c.Iterator.Value()
}

// reads returns how much a command reads, and leaves it unapplied.
func (r *rig) reads(c *Command) (n int) {
	t := &r.txn
	t.src = countingReader{t.batch, &n}
	expect(r.t, "error", t.run(c).Err, nil)
	t.release()
	r.reopen()
	return n
}

func TestCostDoesNotGrowWithSize(t *testing.T) {
	const n = 3000
	r := newRig(t, 0)
	expect(t, "reads of a plain put", r.reads(commitOf(values, putOp("k", "v"))), 0)
	expect(t, "reads of a get", r.reads(commitOf(values, getOp("k"))), 1)

	r.setPolicy(time.Hour, 0)
	item := appendOp("k", "v")
	item.TTL = time.Minute
	r.fill(lists, n, func(int) api.Op { return item })
	r.fill(dicts, n, func(i int) api.Op { return fieldOp("k", fmt.Sprint(i), "v") })
	keepAll, keepFew := item, item
	keepAll.Keep, keepFew.Keep = n, 10
	touch, remove := api.Op{Kind: api.OpTouch, Key: item.Key}, api.Op{Kind: api.OpDelete, Key: item.Key}
	for i, c := range []*Command{
		commitOf(lists, item), commitOf(lists, keepAll), commitOf(lists, keepFew), commitOf(lists, touch), commitOf(lists, remove),
		commitOf(dicts, fieldOp("k", "7", "w")), commitOf(dicts, touch), commitOf(dicts, remove),
	} {
		if reads := r.reads(c); reads > 2 {
			t.Errorf("command %d makes %d reads", i, reads)
		}
	}
	expect(t, "reads of a prefix delete", r.reads(&Command{Kind: CommandDeletePrefix, Store: dicts, Prefix: item.Key}), smallRangeKeys+1)
}

func TestOverwritesLeaveOneIndexKey(t *testing.T) {
	r := newRig(t, 0)
	r.setPolicy(time.Hour, 0)
	for i := range 10 {
		op := putOp("k", "v")
		op.TTL = time.Duration(i%3) * time.Hour
		r.ok(commitOf(values, op))
		r.wait(time.Second)
	}
	expect(t, "index keys", r.inSection(values, sectionAge)+r.inSection(values, sectionDeadline), 1)
}

func TestLargePrefixDeleteEndsWatches(t *testing.T) {
	r := newRig(t, 0)
	r.txn.limits.prefixEvents = 100
	r.setPolicy(0, time.Hour)
	r.fill(values, 201, func(i int) api.Op { return putOp(fmt.Sprint(i/100, "/", i), "v") })
	watch := Query{Kind: QueryChanges, Store: values, After: EndOf(r.Version())}
	r.ok(&Command{Kind: CommandDeletePrefix, Store: values, Prefix: []byte("0")})
	expect(t, "events", len(r.ask(watch).Changes), 100)

	r.fill(values, 1, func(int) api.Op { return putOp("1/one too many", "v") })
	watch.After = EndOf(r.Version())
	r.ok(&Command{Kind: CommandDeletePrefix, Store: values, Prefix: []byte("1")})
	expect(t, "watch", codeOf(r.ask(watch).Err), api.CodeHistoryGone)
	expect(t, "keys left", r.inSection(values, sectionData), 1)
	watch.After = EndOf(r.Version())
	expect(t, "a new watch", r.ask(watch).Err, nil)
}

func TestHistoryIsTrimmedToItsLength(t *testing.T) {
	r := newRig(t, 0)
	r.setPolicy(0, 100*time.Second)
	var versions []uint64
	for range 300 {
		versions = append(versions, r.ok(commitOf(values, putOp("a", "v"), putOp("b", "v"))).Version)
		r.wait(time.Second)
	}
	r.drain()
	kept := r.ask(Query{Kind: QueryChanges, Store: values, After: Seq{versions[200], 1}, Prefix: []byte("b")})
	expect(t, "events of the last 100 s", len(kept.Changes), 99)
	expect(t, "on disk", r.inSection(values, sectionHistory), 2*99)
	expect(t, "one event too early", codeOf(r.ask(Query{Kind: QueryChanges, Store: values, After: Seq{versions[200], 0}}).Err), api.CodeHistoryGone)
}

// Every entry raises the revision and both counts by one, so a torn read shows.
func TestReadsBesideApplyAreConsistent(t *testing.T) {
	r := newRig(t, 0)
	write := commitOf(counters, addOp("a", 1), addOp("b", 1))
	r.ok(write)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for _, n := range []int{1, maxUnpinnedOps} {
		readers.Go(func() {
			c := commitOf(counters, slices.Repeat([]api.Op{getOp("a"), getOp("b")}, n)...)
			for last := uint64(0); ctx.Err() == nil; {
				reply := r.Read(&Query{Kind: QueryCommit, Ops: c.Ops, StoreIDs: c.StoreIDs})
				for _, res := range reply.Results {
					if res.Version != reply.Version || uint64(res.Count) != reply.Revision || reply.Version < last {
						t.Errorf("after version %d, a torn read: %+v", last, reply)
						return
					}
				}
				last = reply.Version
			}
		})
	}
	for rev := allKinds(); rev.Number < 2000; {
		rev.Number++
		must(r.Apply([][]byte{entryOf(r.now, Revise(rev), write)}, nil))
	}
	stop()
	readers.Wait()
}

func TestViewIsImmutable(t *testing.T) {
	r := newRig(t, 3)
	r.setPolicy(time.Second, 0)
	must(r.Apply([][]byte{entryOf(r.now, commitOf(values, putOp("k", "v")))}, []byte("first")))
	r.viewed(func(v *View) {
		hash := must(v.Hash(t.Context()))
		must(r.Apply([][]byte{entryOf(r.now+second, Tick())}, []byte("second")))
		expect(t, "hash", must(v.Hash(t.Context())), hash)
		expect(t, "the live hash differs", r.hash() != hash, true)
		expect(t, "marks", string(v.Mark())+" "+string(r.copied(nil).Mark()), "first second")
		expect(t, "info", [3]int64{int64(v.Info().Partition), v.Info().Clock, int64(len(v.Info().Revision.Stores))}, [3]int64{3, epoch, 4})

		frozen, scan := must(OpenFrozen(v.view)), &Query{Kind: QueryScan, Store: values}
		expect(t, "rows as of then, and now", [2]int{len(frozen.Read(scan).Rows), len(r.Read(scan).Rows)}, [2]int{1, 0})
		expect(t, "a source's error", codeOf(frozen.With(failingReader{}).Read(scan).Err), api.CodeOverloaded)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := v.Hash(ctx)
		expect(t, "cancelled", errors.Is(err, context.Canceled), true)
	})
}

func TestIsEntry(t *testing.T) {
	r := emptyRig(t, openDB(t), 0)
	busyRig(t, r)
	r.viewed(func(v *View) {
		entries := 0
		check(t, v.Scan(t.Context(), func(key, _ []byte) error {
			entries += bitIf(1, v.IsEntry(key))
			return nil
		}))
		expect(t, "a value, a counter, two items and a field", entries, 5)
	})
}

type failingReader struct{ storage.Reader }

func (failingReader) NewIter(_, _ []byte) (storage.Iterator, error) {
	return nil, fmt.Errorf("fetch: %w", api.Errorf(api.CodeOverloaded, "the cache is full"))
}

func (r *rig) overwrite(key, value []byte) {
	batch := r.space.NewBatch()
	defer batch.Reset()
	batch.Set(key, value)
	check(r.t, batch.Commit())
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error that says %q", err, part)
	}
}

func TestUnreadableStateIsRefused(t *testing.T) {
	r := newRig(t, 0)
	_, err := Open(r.space, 1)
	expectError(t, err, "that of partition 0")

	hash, good := r.hash(), entryOf(r.now, commitOf(values, putOp("k", "v")))
	_, err = r.Apply([][]byte{good, append([]byte{entryFormat + 1}, good[1:]...)}, nil)
	expectError(t, err, "format 2")
	_, err = r.Apply([][]byte{good}, nil)
	expectError(t, err, "format 2")
	expect(t, "hash", r.hash(), hash)

	r.reopen()
	r.overwrite(append(sectionKey(counters, sectionData, 0), 'n'), []byte{9})
	expect(t, "read", codeOf(r.ask(Query{Kind: QueryScan, Store: counters}).Err), api.CodeInternal)
	_, err = r.Apply([][]byte{entryOf(r.now, commitOf(counters, addOp("n", 1)))}, nil)
	expectError(t, err, "record is damaged")

	r.overwrite([]byte{tagHeader}, bytes.Repeat([]byte{stateFormat + 1}, 20))
	_, err = Open(r.space, 0)
	expectError(t, err, "format 2")
	expectError(t, Rebase(r.space, Rebirth{}), "format 2")
}

func TestFrees(t *testing.T) {
	remove := api.Op{Kind: api.OpDelete, Key: []byte("k")}
	for _, c := range []*Command{Tick(), Revise(Revision{}), ack(), commitOf(values, remove, getOp("k")), {Kind: CommandDeletePrefix}} {
		expect(t, fmt.Sprint("kind ", c.Kind), c.Frees(), true)
	}
	for _, c := range []*Command{batchOf(values, remove, putOp("k", "v")), delivery(), registration("r")} {
		expect(t, fmt.Sprint("kind ", c.Kind), c.Frees(), false)
	}
}
