package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/wire"
)

// Record says that this node has a replica, and where its state is.
type Record struct {
	Partition int
	Replica   ident.Replica
	Space     Space
}

func replicaKey(tag byte, serial uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 24), tag), serial)
}

// Records lists this node's replicas, oldest first.
func (db *DB) Records() (records []Record, err error) {
	err = db.each(tagRecord, func(key, value []byte) error {
		r := wire.NewReader(value)
		records = append(records, Record{
			Partition: r.Len(math.MaxInt32),
			Replica:   ident.Replica{Node: ident.Node(r.Uint()), Serial: binary.BigEndian.Uint64(key)},
			Space:     db.space(uint32(r.Uint())),
		})
		if err := r.Done(); err != nil {
			return fmt.Errorf("the record of replica %x in %s is damaged: %w", key, db.dir, err)
		}
		return nil
	})
	return records, err
}

// put adds the record to b, behind all that its space holds.
func (r Record) put(b *pebble.Batch) error {
	value := wire.AppendUint(wire.AppendUint(wire.AppendLen(nil, r.Partition), uint64(r.Replica.Node)), uint64(r.Space.id))
	return errors.Join(r.Space.spill(), b.Set(replicaKey(tagRecord, r.Replica.Serial), value, nil), b.Delete(r.Space.unusedKey(), nil))
}

// Add records new replicas, all or none, durably.
func (db *DB) Add(records ...Record) error {
	return db.write(func(b *pebble.Batch) (err error) {
		for _, r := range records {
			err = errors.Join(err, r.put(b))
		}
		return err
	})
}

// Switch durably gives a replica another space. The caller drops the old one when its readers have left.
func (db *DB) Switch(r Record, to Space) error {
	return db.write(func(b *pebble.Batch) error {
		return errors.Join(b.Set(r.Space.unusedKey(), nil, nil), Record{r.Partition, r.Replica, to}.put(b))
	})
}

// Remove durably forgets a replica and deletes its log, term and vote. The caller drops its space.
func (db *DB) Remove(r Record) error {
	serial := r.Replica.Serial
	return db.write(func(b *pebble.Batch) error {
		return errors.Join(
			b.Delete(replicaKey(tagRecord, serial), nil),
			b.DeleteRange(replicaKey(tagLog, serial), replicaKey(tagLog, serial+1), nil),
			b.DeleteRange(replicaKey(tagStable, serial), replicaKey(tagStable, serial+1), nil),
			b.Set(r.Space.unusedKey(), nil, nil))
	})
}
