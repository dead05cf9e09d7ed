package storage

import (
	"github.com/cockroachdb/pebble/v2"
)

const (
	// chunkBytes is how much a batch allocates at once for small changes.
	chunkBytes = 16 << 10
	// maxIdleChanges is the most room for changes that an empty batch keeps.
	maxIdleChanges = 4096
)

// Batch is a set of changes to a space that apply together. Reading it shows them over the live state. All methods but
// Share copy their arguments, and a failure to add a change is reported by Commit.
//
// It is for one goroutine, and a space has one batch with changes at a time. Reset empties it for the next.
type Batch struct {
	space Space
	err   error
	list  []change
	// chunk is the unused rest of the memory that changes are cut from.
	chunk []byte

	// byKey has list[:looked], and is brought up to date only for a Get.
	byKey  changeSet
	looked int

	// ordered has list[:copied] and the deleted ranges. It exists only for an iterator or a range.
	ordered *pebble.Batch
	copied  int
	deleted []pebble.KeyRange
}

// NewBatch returns an empty batch.
func (s Space) NewBatch() *Batch { return &Batch{space: s} }

func (b *Batch) keep(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *Batch) alloc(size int) []byte {
	if size > chunkBytes/8 {
		return make([]byte, 0, size)
	}
	if size > len(b.chunk) {
		b.chunk = make([]byte, chunkBytes)
	}
	room := b.chunk[:0:size]
	b.chunk = b.chunk[size:]
	return room
}

// Set stores value under key.
func (b *Batch) Set(key, value []byte) { b.Share(key, value, nil) }

// Share stores prefix and then shared under key. It may keep shared, which must never change.
func (b *Batch) Share(key, prefix, shared []byte) {
	head := append(append(b.alloc(len(key)+len(prefix)), key...), prefix...)
	b.list = append(b.list, change{head: head, tail: shared, keyLen: int32(len(key))})
}

// Delete removes key.
func (b *Batch) Delete(key []byte) {
	b.list = append(b.list, change{head: append(b.alloc(len(key)), key...), keyLen: int32(len(key)), deleted: true})
}

// DeleteRange removes [lower, upper); a nil bound is open. Each call slows all reads a little until the next flush, so
// it is for large ranges.
func (b *Batch) DeleteRange(lower, upper []byte) {
	r := pebble.KeyRange{Start: b.space.key(lower), End: b.space.upper(upper)}
	b.keep(b.inOrder().DeleteRange(r.Start, r.End, nil))
	b.deleted = append(b.deleted, r)
}

// inOrder returns the changes so far as a Pebble batch, under which Pebble has the whole live state.
func (b *Batch) inOrder() *pebble.Batch {
	if b.ordered == nil {
		b.keep(b.space.spill())
		b.ordered = b.space.db.pebble.NewIndexedBatch()
	}
	for ; b.copied < len(b.list); b.copied++ {
		b.keep(b.list[b.copied].addTo(b.ordered, b.space))
	}
	return b.ordered
}

// Get implements Reader.
func (b *Batch) Get(key []byte) ([]byte, bool, error) {
	if len(b.deleted) > 0 {
		return get(b.inOrder(), b.space.key(key))
	}
	b.byKey.add(b.list[b.looked:])
	b.looked = len(b.list)
	if c, found := b.byKey.get(key); found {
		return c.read()
	}
	return b.space.Get(key)
}

// NewIter implements Reader. The iterator does not see later changes to the batch.
func (b *Batch) NewIter(lower, upper []byte) (Iterator, error) {
	return b.space.wrap(b.inOrder().NewIter(b.space.bounds(lower, upper)))
}

// Commit applies the changes without waiting for the disk. A crash keeps the space's batches up to one of them.
func (b *Batch) Commit() error {
	if len(b.deleted) > 0 {
		b.inOrder()
	}
	switch {
	case b.err != nil:
		return b.err
	case len(b.deleted) == 0:
		return b.space.hold(b.list)
	}
	db := b.space.db
	err := db.commit(b.ordered)
	db.rows.forgetAll()
	for _, r := range b.deleted {
		db.noteDeleted(r)
	}
	return err
}

// Reset drops the changes, committed or not. A batch must end with it.
func (b *Batch) Reset() {
	if b.ordered != nil {
		_ = b.ordered.Close() // fails only when closed twice
	}
	if clear(b.list); cap(b.list) > maxIdleChanges {
		b.list = nil
	}
	b.byKey.reset()
	*b = Batch{space: b.space, list: b.list[:0], chunk: b.chunk, byKey: b.byKey}
}
