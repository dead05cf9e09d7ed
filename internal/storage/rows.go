package storage

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync/atomic"
)

// The row cache holds at most 64 MiB of keys and values.
const (
	rowSlots    = 1 << 17
	maxRowBytes = 512
)

// rowCache keeps small pairs that were lately read, because a search of Pebble's memtables and blocks is a dozen misses
// of the processor's cache. Each key has one slot, which it shares with others, and there is no lock.
//
// A writer raises a slot's stamp after its change is visible. A row has the stamp from before it was read, and counts only
// while that stands, so a reader that races with a writer cannot leave an old value behind.
type rowCache struct {
	seed maphash.Seed
	// epoch is part of every slot's stamp.
	epoch  atomic.Uint64
	stamps [rowSlots]atomic.Uint64
	rows   [rowSlots]atomic.Pointer[row]
}

type row struct {
	stamp  uint64
	keyLen int
	pair   []byte
}

// rowPlace is a slot and its stamp at a miss.
type rowPlace struct {
	slot  uint32
	stamp uint64
}

func newRowCache() *rowCache { return &rowCache{seed: maphash.MakeSeed()} }

func (c *rowCache) slot(key []byte) uint32 { return uint32(maphash.Bytes(c.seed, key) % rowSlots) }

// get returns a copy of the key's value, or the place for one that is read from now on.
func (c *rowCache) get(key []byte) (value []byte, found bool, at rowPlace) {
	at.slot = c.slot(key)
	at.stamp = c.epoch.Load() + c.stamps[at.slot].Load()
	if r := c.rows[at.slot].Load(); r != nil && r.stamp == at.stamp && bytes.Equal(r.pair[:r.keyLen], key) {
		return bytes.Clone(r.pair[r.keyLen:]), true, at
	}
	return nil, false, at
}

func (c *rowCache) put(at rowPlace, key, value []byte) {
	if len(value) > 0 && len(key)+len(value) <= maxRowBytes {
		c.rows[at.slot].Store(&row{at.stamp, len(key), slices.Concat(key, value)})
	}
}

func (c *rowCache) forget(key []byte) { c.stamps[c.slot(key)].Add(1) }

func (c *rowCache) forgetAll() { c.epoch.Add(1) }
