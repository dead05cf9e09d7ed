package storage

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/statenode/statenode/internal/notify"
)

const (
	// settleDelay is the longest that a change waits in a buffer, and so how far back a crash can set a stale read.
	settleDelay = 3 * time.Second
	// minCutBytes of released log are worth range deletions, which slow reads and bring on a flush.
	minCutBytes = 4 << 20
)

// noteFill counts a batch that is about to enter the memtable.
func (db *DB) noteFill(b *pebble.Batch) {
	db.filled.Add(int64(b.Len()) + int64(b.Count())*changeOverhead)
}

// flushDue leaves room in the memtable for what arrives while the buffers spill.
func (db *DB) flushDue() bool {
	return db.filled.Load()+db.buffered.Load() >= int64(db.options.MemTableSize)*7/8
}

// noteWork tells settleOften that a buffer or a log has something for it.
func (db *DB) noteWork() {
	if notify.Poke(db.unsettled); db.flushDue() {
		notify.Poke(db.nearlyFull)
	}
}

// settleOften settles soon after each change, and just before the memtable would fill.
func (db *DB) settleOften() {
	for {
		select {
		case <-db.unsettled:
		case <-db.closing:
			return
		}
		select {
		case <-db.nearlyFull:
		case <-time.After(settleDelay):
		case <-db.closing:
			return
		}
		store := db.Sync
		if db.flushDue() {
			store = db.flush
		}
		if err := store(); err != nil {
			db.logger.Fatalf("store buffered changes: %v", err)
		}
		select {
		case <-db.nearlyFull: // from before the flush
		default:
		}
	}
}

// flush settles and then ends the memtable, so that the log entries in it go with their deletions and never reach a table.
func (db *DB) flush() error {
	if err := db.settle(true); err != nil {
		return err
	}
	if db.filled.Load() < int64(db.options.MemTableSize)/2 { // it has filled and ended by itself
		return db.Sync()
	}
	_, err := db.pebble.AsyncFlush()
	return err
}

// settle spills every buffer, and then deletes the log entries that were released before that, if they are many or cut is
// set. So a crash never leaves a state without the entries that follow it.
func (db *DB) settle(cut bool) error {
	var released map[uint64]uint64
	db.settleMu.Lock()
	if cut || db.releasedBytes >= minCutBytes {
		released, db.released, db.releasedBytes = db.released, map[uint64]uint64{}, 0
	}
	spaces := slices.Collect(maps.Values(db.spaces))
	db.settleMu.Unlock()
	for _, s := range spaces {
		s.buffer.shrink()
		if err := s.spill(); err != nil {
			return err
		}
	}
	b := db.pebble.NewBatch()
	var err error
	for serial, before := range released {
		err = errors.Join(err, b.DeleteRange(logKey(serial, 0), logKey(serial, before), nil))
	}
	if err == nil {
		err = db.commit(b)
	}
	return errors.Join(err, b.Close())
}
