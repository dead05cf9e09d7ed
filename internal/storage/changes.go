package storage

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// changeOverhead is about what a change takes beside its bytes, here and in a memtable.
const changeOverhead = 64

// change sets or deletes one key of a space. Its bytes never change.
type change struct {
	// head is the key and the start of the value, and tail the rest.
	head, tail []byte
	keyLen     int32
	deleted    bool
}

func (c *change) key() []byte   { return c.head[:c.keyLen] }
func (c *change) valueLen() int { return len(c.head) - int(c.keyLen) + len(c.tail) }
func (c *change) size() int     { return len(c.head) + len(c.tail) + changeOverhead }

// read is Reader.Get for the change's key.
func (c *change) read() ([]byte, bool, error) {
	if c.deleted {
		return nil, false, nil
	}
	return append(append(make([]byte, 0, c.valueLen()), c.head[c.keyLen:]...), c.tail...), true, nil
}

func (c *change) addTo(b *pebble.Batch, s Space) error {
	var op *pebble.DeferredBatchOp
	if c.deleted {
		op = b.DeleteDeferred(prefixLen + len(c.key()))
	} else {
		op = b.SetDeferred(prefixLen+len(c.key()), c.valueLen())
		copy(op.Value[copy(op.Value, c.head[c.keyLen:]):], c.tail)
	}
	s.appendKey(op.Key[:0], c.key())
	return op.Finish()
}

// changeSet has the last change of each key. The zero value is empty.
type changeSet struct {
	seed maphash.Seed
	list []change
	// places is a hash table that is at most half full. A slot has the upper half of a key's hash, and then its place in list
	// plus one. Go's map would take four misses of the processor's cache to reach it.
	places []uint64
	bytes  int
}

const minPlaces = 16

// slot returns the first slot for a hash that is free or matches.
func (s *changeSet) slot(hash uint64, matches func(*change) bool) *uint64 {
	for i := hash >> 32; ; i++ {
		slot := &s.places[i&uint64(len(s.places)-1)]
		if *slot == 0 || *slot>>32 == hash>>32 && matches(&s.list[uint32(*slot)-1]) {
			return slot
		}
	}
}

// find returns the key's slot, which is 0 if it has no change, and its hash.
func (s *changeSet) find(key []byte) (slot *uint64, hash uint64) {
	hash = maphash.Bytes(s.seed, key)
	return s.slot(hash, func(c *change) bool { return bytes.Equal(c.key(), key) }), hash
}

func (s *changeSet) get(key []byte) (change, bool) {
	if len(s.list) > 0 {
		if slot, _ := s.find(key); *slot != 0 {
			return s.list[uint32(*slot)-1], true
		}
	}
	return change{}, false
}

func (s *changeSet) add(changes []change) {
	for _, c := range changes {
		if 2*len(s.list) >= len(s.places) {
			s.grow()
		}
		s.bytes += c.size()
		if slot, hash := s.find(c.key()); *slot != 0 {
			old := &s.list[uint32(*slot)-1]
			s.bytes -= old.size()
			*old = c
		} else {
			s.list = append(s.list, c)
			*slot = hash>>32<<32 | uint64(len(s.list))
		}
	}
}

func (s *changeSet) grow() {
	old := s.places
	if old == nil {
		s.seed = maphash.MakeSeed()
	}
	s.places = make([]uint64, max(2*len(old), minPlaces))
	for _, slot := range old {
		if slot != 0 {
			*s.slot(slot, func(*change) bool { return false }) = slot
		}
	}
}

// sorted returns the changes in the order of their keys, in which a memtable's search for each starts beside the last.
func (s *changeSet) sorted() []*change {
	order := make([]*change, len(s.list))
	for i := range order {
		order[i] = &s.list[i]
	}
	slices.SortFunc(order, func(a, b *change) int { return bytes.Compare(a.key(), b.key()) })
	return order
}

// reset empties the set, and keeps its room if it used a fair part of that.
func (s *changeSet) reset() {
	if cap(s.list) > 64+8*len(s.list) {
		*s = changeSet{}
		return
	}
	clear(s.list)
	clear(s.places)
	s.list, s.bytes = s.list[:0], 0
}
