package storage

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
)

// The row cache holds at most 64 MiB of keys and values.
const (
	rowWays     = 3
	rowSets     = 1 << 17 / rowWays
	maxRowBytes = 512
)

// rowCache keeps small pairs that were lately read, because a search of Pebble's memtables and blocks is a dozen misses
// of the processor's cache. A hit here is two: the key's set, which fills one line, and the row.
//
// A writer raises a set's stamp after its change is visible. A row is kept only if the stamp from before it was read still
// stands, so a reader that races with a writer cannot leave an old value behind.
type rowCache struct {
	sets [rowSets]rowSet
	seed maphash.Seed
	// epoch starts every row, so that raising it forgets them all.
	epoch atomic.Uint64
}

type rowSet struct {
	mu    sync.Mutex
	stamp uint32
	// tags has a part of each row's hash, which is never 0, and 0 where there is no row.
	tags   [rowWays]byte
	victim byte
	// A row is an epoch, the key's length, the key and the value.
	rows [rowWays]string
}

// rowPlace is where a key belongs, with the stamp and the epoch at a miss.
type rowPlace struct {
	set   *rowSet
	tag   byte
	stamp uint32
	epoch uint64
}

func newRowCache() *rowCache { return &rowCache{seed: maphash.MakeSeed()} }

func (c *rowCache) place(key []byte) rowPlace {
	hash := maphash.Bytes(c.seed, key)
	return rowPlace{set: &c.sets[uint32(hash)%rowSets], tag: max(byte(hash>>56), 1), epoch: c.epoch.Load()}
}

func (at rowPlace) appendHead(b, key []byte) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(b, at.epoch), uint64(len(key))), key...)
}

// way returns the place of the row with the tag, or -1. It needs s.mu.
func (s *rowSet) way(tag byte) int { return slices.Index(s.tags[:], tag) }

// get returns a copy of the key's value, or the place for one that is read from now on.
func (c *rowCache) get(key []byte) (value []byte, found bool, at rowPlace) {
	at = c.place(key)
	s, row := at.set, ""
	s.mu.Lock()
	if way := s.way(at.tag); way >= 0 {
		row = s.rows[way]
	}
	at.stamp = s.stamp
	s.mu.Unlock()
	var buf [144]byte
	if head := at.appendHead(buf[:0], key); len(row) > len(head) && row[:len(head)] == string(head) {
		return []byte(row[len(head):]), true, at
	}
	return nil, false, at
}

func (c *rowCache) put(at rowPlace, key, value []byte) {
	if len(value) == 0 || len(key)+len(value) > maxRowBytes {
		return
	}
	var buf [maxRowBytes + 2*binary.MaxVarintLen64]byte
	s, row := at.set, string(append(at.appendHead(buf[:0], key), value...))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stamp != at.stamp {
		return
	}
	way := s.way(at.tag) // a set has a tag only once
	if way < 0 {
		way = s.way(0)
	}
	if way < 0 {
		way, s.victim = int(s.victim), (s.victim+1)%rowWays
	}
	s.tags[way], s.rows[way] = at.tag, row
}

func (c *rowCache) forget(key []byte) {
	at := c.place(key)
	s := at.set
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stamp++
	if way := s.way(at.tag); way >= 0 {
		s.tags[way], s.rows[way] = 0, ""
	}
}

func (c *rowCache) forgetAll() { c.epoch.Add(1) }
