package storage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

const prefixLen = 5

// Reader reads ordered pairs.
type Reader interface {
	// Get returns a value that is the caller's to keep.
	Get(key []byte) (value []byte, found bool, err error)
	// NewIter iterates over [lower, upper) as of one instant. A nil bound is open. The bounds are copied.
	NewIter(lower, upper []byte) (Iterator, error)
}

// Iterator walks over pairs. Key and Value hold until the next move. A move that returns false may have failed, which
// Error and Close then report.
type Iterator interface {
	First() bool
	Last() bool
	Next() bool
	Prev() bool
	SeekGE(key []byte) bool
	SeekLT(key []byte) bool
	Key() []byte
	Value() []byte
	Error() error
	Close() error
}

// Space is a key prefix that holds one replica's state. Keys passed in and out omit the prefix.
type Space struct {
	db     *DB
	id     uint32
	buffer *buffer
}

func (db *DB) space(id uint32) Space {
	db.settleMu.Lock()
	defer db.settleMu.Unlock()
	if _, known := db.spaces[id]; !known {
		db.spaces[id] = Space{db, id, new(buffer)}
	}
	return db.spaces[id]
}

// NewSpace returns an empty space. Unless a Record comes to name it, the next Open drops it.
func (db *DB) NewSpace() (Space, error) {
	db.spaceMu.Lock()
	defer db.spaceMu.Unlock()
	db.lastSpace++
	s := db.space(db.lastSpace)
	return s, db.write(func(b *pebble.Batch) error {
		return errors.Join(
			b.Set([]byte{tagCounter}, binary.BigEndian.AppendUint32(nil, s.id), nil),
			b.Set(s.unusedKey(), nil, nil))
	})
}

func (s Space) unusedKey() []byte { return binary.BigEndian.AppendUint32([]byte{tagUnused}, s.id) }

func (s Space) appendKey(b, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(b, tagState), s.id), key...)
}

func (s Space) key(key []byte) []byte { return s.appendKey(make([]byte, 0, prefixLen+len(key)), key) }

func (s Space) end() []byte { return Space{id: s.id + 1}.key(nil) }

// upper returns the full form of an upper bound, which may be open.
func (s Space) upper(key []byte) []byte {
	if key == nil {
		return s.end()
	}
	return s.key(key)
}

func (s Space) bounds(lower, upper []byte) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: s.key(lower), UpperBound: s.upper(upper)}
}

// Get implements Reader. While a batch is being committed it may return what that replaces, even after another reader has
// seen the change.
func (s Space) Get(key []byte) ([]byte, bool, error) {
	if c, found := s.buffer.get(key); found {
		return c.read()
	}
	var buf [128]byte
	full := s.appendKey(buf[:0], key)
	value, found, place := s.db.rows.get(full)
	if found {
		return value, true, nil
	}
	value, found, err := get(s.db.pebble, s.key(key))
	if found {
		s.db.rows.put(place, full, value)
	}
	return value, found, err
}

// NewIter implements Reader.
func (s Space) NewIter(lower, upper []byte) (Iterator, error) {
	return s.wrap(s.pin(lower, upper))
}

func (s Space) pin(lower, upper []byte) (*pebble.Iterator, error) {
	if err := s.spill(); err != nil {
		return nil, err
	}
	return s.db.pebble.NewIter(s.bounds(lower, upper))
}

// Drop deletes the space's data. Views that are open keep theirs.
func (s Space) Drop() error {
	s.db.settleMu.Lock()
	delete(s.db.spaces, s.id)
	s.db.settleMu.Unlock()
	s.buffer.writeMu.Lock()
	s.emptyBuffer()
	s.buffer.writeMu.Unlock()
	if err := s.db.pebble.Excise(context.Background(), pebble.KeyRange{Start: s.key(nil), End: s.end()}); err != nil {
		return err
	}
	s.db.rows.forgetAll()
	return s.db.pebble.Delete(s.unusedKey(), pebble.NoSync)
}

func get(r pebble.Reader, key []byte) ([]byte, bool, error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	value = bytes.Clone(value)
	return value, true, closer.Close()
}

type iterator struct {
	*pebble.Iterator
	space Space
	seek  []byte
}

func (s Space) wrap(it *pebble.Iterator, err error) (Iterator, error) {
	if err != nil {
		return nil, err
	}
	return &iterator{Iterator: it, space: s}, nil
}

func (it *iterator) Key() []byte { return it.Iterator.Key()[prefixLen:] }

func (it *iterator) SeekGE(key []byte) bool {
	it.seek = it.space.appendKey(it.seek[:0], key)
	return it.Iterator.SeekGE(it.seek)
}

func (it *iterator) SeekLT(key []byte) bool {
	it.seek = it.space.appendKey(it.seek[:0], key)
	return it.Iterator.SeekLT(it.seek)
}

// View is a space as of one instant, safe for concurrent readers. It is an open iterator rather than a Pebble snapshot,
// which Drop would empty and which would keep every other space's garbage alive.
type View struct {
	space Space
	root  *pebble.Iterator
}

// View pins the space as it is now.
func (s Space) View() (*View, error) {
	root, err := s.pin(nil, nil)
	if err != nil {
		return nil, err
	}
	return &View{space: s, root: root}, nil
}

// NewIter implements Reader.
func (v *View) NewIter(lower, upper []byte) (Iterator, error) {
	return v.space.wrap(v.root.Clone(pebble.CloneOptions{IterOptions: v.space.bounds(lower, upper)}))
}

// Get implements Reader.
func (v *View) Get(key []byte) (value []byte, found bool, err error) {
	it, err := v.root.Clone(pebble.CloneOptions{})
	if err != nil {
		return nil, false, err
	}
	if found = it.SeekPrefixGE(v.space.key(key)); found {
		value = bytes.Clone(it.Value())
	}
	return value, found, it.Close()
}

// Close releases the view.
func (v *View) Close() error { return v.root.Close() }
