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
	// places maps a key's hash, or the next number that is free, to its place in list.
	places map[uint64]int32
	bytes  int
}

// find returns the key's change, if it has one, and its number in places.
func (s *changeSet) find(key []byte) (*change, uint64) {
	for hash := maphash.Bytes(s.seed, key); ; hash++ {
		place, taken := s.places[hash]
		if !taken {
			return nil, hash
		}
		if c := &s.list[place]; bytes.Equal(c.key(), key) {
			return c, hash
		}
	}
}

func (s *changeSet) get(key []byte) (change, bool) {
	if len(s.list) > 0 {
		if c, _ := s.find(key); c != nil {
			return *c, true
		}
	}
	return change{}, false
}

func (s *changeSet) add(changes []change) {
	if s.places == nil {
		s.seed, s.places = maphash.MakeSeed(), map[uint64]int32{}
	}
	for _, c := range changes {
		s.bytes += c.size()
		if old, hash := s.find(c.key()); old != nil {
			s.bytes -= old.size()
			*old = c
		} else {
			s.places[hash] = int32(len(s.list))
			s.list = append(s.list, c)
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
