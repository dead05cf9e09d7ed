package fsm

import (
	"bytes"
	"slices"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/storage"
)

// A range of at most so many keys and bytes is deleted key by key, because each range delete slows all reads a little.
const (
	smallRangeKeys  = 64
	smallRangeBytes = 256 << 10
)

// store is a store as Apply sees it.
type store struct {
	*policy
	progress
	dirty bool
}

// txn is the writing side of a Machine. It reads through its batch, which is empty between calls to Apply.
type txn struct {
	reader
	limits limits
	stores map[uint64]*store
	links  links
	// partBytes has the sizes of the outbox's parts that were posted since Open, so that dropping one needs no read.
	partBytes map[PartID]int
	// due is the earliest time at which any store needs a tick, or 0.
	due int64

	batch      *storage.Batch
	dirty      []*store
	linksDirty bool
	// ops and results hold those of one Apply.
	ops     opBuffer
	results []api.Result

	// events counts those of the current version. quiet is set while a tick has yet to need a version.
	events uint32
	quiet  bool

	// A Pebble batch cannot be rolled back in part. So while a commit may still fail, each write notes what it replaced,
	// and range deletes wait. Staging every commit elsewhere first would tax those that cannot fail.
	undoing  bool
	undo     []pair
	deferred []span

	key, scratch []byte
}

// pair is a key and its value, which is nil if it is absent.
type pair struct{ key, value []byte }

type span struct{ lower, upper []byte }

func (t *txn) newVersion() {
	t.version++
	t.events, t.quiet = 0, false
}

func (t *txn) note(key, old []byte) {
	if t.undoing {
		t.undo = append(t.undo, pair{bytes.Clone(key), old})
	}
}

// set writes prefix and value together in place of old, which is nil if the key is absent. Neither value nor old may change.
func (t *txn) set(key, old, prefix, value []byte) {
	t.note(key, old)
	t.batch.Share(key, prefix, value)
}

func (t *txn) delete(key, old []byte) {
	t.note(key, old)
	t.batch.Delete(key)
}

// deleteRange is for keys that nothing in the same commit will read or write again.
func (t *txn) deleteRange(lower, upper []byte) { t.deferred = append(t.deferred, span{lower, upper}) }

// settle makes the writes since the last settle or rollBack final.
func (t *txn) settle() {
	for _, s := range t.deferred {
		t.batch.DeleteRange(s.lower, s.upper)
	}
	t.undoing, t.undo, t.deferred = false, nil, nil
}

// rollBack undoes the writes made while undoing was set. It leaves stores' progress, which then only errs toward a needless tick.
func (t *txn) rollBack(to *header) {
	for _, p := range slices.Backward(t.undo) {
		if p.value == nil {
			t.batch.Delete(p.key)
		} else {
			t.batch.Set(p.key, p.value)
		}
	}
	t.header = *to
	t.undoing, t.undo, t.deferred = false, nil, nil
}

// clear deletes a range of any size in bounded time. It cannot be undone.
func (t *txn) clear(lower, upper []byte) {
	keys, size := 0, 0
	t.walk(lower, upper, forward, func(key, value []byte) bool {
		if keys, size = keys+1, size+len(value); keys > smallRangeKeys || size > smallRangeBytes {
			t.batch.DeleteRange(bytes.Clone(key), upper)
			return false
		}
		t.batch.Delete(key)
		return true
	})
}

// progressed notes a change to a store's progress.
func (t *txn) progressed(s *store) {
	if !s.dirty {
		s.dirty = true
		t.dirty = append(t.dirty, s)
	}
}

// link returns the part numbers for a partition, to be changed.
func (t *txn) link(partition int) *link {
	for len(t.links) <= partition {
		t.links = append(t.links, link{})
	}
	t.linksDirty = true
	return &t.links[partition]
}

// newResults returns n blank results. Those of one Apply mostly share an allocation.
func (t *txn) newResults(n int) []api.Result {
	if len(t.results)+n > cap(t.results) {
		t.results = make([]api.Result, 0, max(n, len(t.ops.ops), 2*cap(t.results)))
	}
	start, end := len(t.results), len(t.results)+n
	t.results = t.results[:end]
	return t.results[start:end:end]
}

// loadStores fills in what only the writing side needs.
func (t *txn) loadStores() {
	t.links, t.partBytes = t.loadLinks(), map[PartID]int{}
	t.stores = make(map[uint64]*store, len(t.revision.policies))
	for i := range t.revision.policies {
		p := &t.revision.policies[i]
		t.stores[p.ID] = &store{policy: p, progress: t.loadProgress(p.ID)}
	}
	t.findDue()
}

// flush adds the state that is kept in memory to the batch.
func (t *txn) flush() {
	for _, s := range t.dirty {
		if s.dirty = false; t.stores[s.ID] == s {
			t.scratch = s.appendProgress(t.scratch[:0])
			t.batch.Set(appendSection(t.key[:0], s.ID, sectionProgress), t.scratch)
			t.due = earliest(t.due, s.due())
		}
	}
	t.dirty = t.dirty[:0]
	if t.linksDirty {
		t.linksDirty = false
		t.batch.Set([]byte{tagLinks}, t.links.append(t.scratch[:0]))
	}
	t.scratch = t.appendHeader(t.scratch[:0])
	t.batch.Set([]byte{tagHeader}, t.scratch)
}

// release lets go of all that belongs to one Apply.
func (t *txn) release() {
	t.batch.Reset()
	t.arena = nil
	t.ops.ops, t.ops.stores = recycle(t.ops.ops), recycle(t.ops.stores)
	if cap(t.scratch) > 64<<10 {
		t.scratch = nil
	}
}
