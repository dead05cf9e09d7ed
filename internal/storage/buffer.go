package storage

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// A space spills by itself past either limit. The first bounds the pause that a spill is to its writer, and the second
// the memory of all buffers, which includes values that have been replaced.
const (
	maxBufferBytes = 4 << 20
	maxHeldBytes   = 64 << 20
)

// buffer holds a space's latest changes until they spill into Pebble together. The Raft log has made them durable, so they
// can wait, and then a key that was written many times is stored once, and all in order. Gets read through the buffer,
// and an iterator makes it spill.
type buffer struct {
	// writeMu is held to change the buffer, and during a spill. mu is held too for the change itself.
	writeMu sync.Mutex
	mu      sync.RWMutex
	changes changeSet
	// held counts every change since the last spill.
	held int
}

func (b *buffer) get(key []byte) (change, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.changes.get(key)
}

// hold takes the changes of one batch.
func (s Space) hold(changes []change) error {
	b, bytes := s.buffer, 0
	for i := range changes {
		bytes += changes[i].size()
	}
	b.writeMu.Lock()
	before := b.changes.bytes
	b.mu.Lock()
	b.changes.add(changes)
	b.mu.Unlock()
	b.held += bytes
	full := s.db.held.Add(int64(bytes)) > maxHeldBytes || b.changes.bytes > maxBufferBytes
	s.db.buffered.Add(int64(b.changes.bytes - before))
	b.writeMu.Unlock()
	s.db.noteWork()
	if full {
		return s.spill()
	}
	return nil
}

// spill gives Pebble all that has been committed to the space, in one batch that is not synced.
func (s Space) spill() (err error) {
	b := s.buffer
	b.writeMu.Lock()
	defer b.writeMu.Unlock()
	if len(b.changes.list) == 0 {
		return nil
	}
	batch := s.db.pebble.NewBatchWithSize(b.changes.bytes, pebble.WithMaxRetainedSizeBytes(2*maxBufferBytes))
	changes := b.changes.sorted()
	for i := 0; i < len(changes) && err == nil; i++ {
		err = changes[i].addTo(batch, s)
	}
	if err == nil {
		err = s.db.commit(batch)
	}
	if err = errors.Join(err, batch.Close()); err != nil {
		return err
	}
	var key []byte
	for i := range changes {
		key = s.appendKey(key[:0], changes[i].key())
		s.db.rows.forget(key)
	}
	s.emptyBuffer()
	return nil
}

// shrink gives up the room of a buffer that has nothing in it.
func (b *buffer) shrink() {
	b.writeMu.Lock()
	defer b.writeMu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.changes.list) == 0 {
		b.changes = changeSet{}
	}
}

// emptyBuffer needs writeMu.
func (s Space) emptyBuffer() {
	b := s.buffer
	s.db.held.Add(int64(-b.held))
	s.db.buffered.Add(int64(-b.changes.bytes))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes.reset()
	b.held = 0
}

// commit applies a batch without waiting for the disk.
func (db *DB) commit(b *pebble.Batch) error {
	db.noteFill(b)
	return b.Commit(pebble.NoSync)
}
