package storage

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/wire"
)

// maxUnsynced bounds the appends that nobody has waited for.
const maxUnsynced = 16

// Log is one replica's raft.LogStore and raft.StableStore. Unlike other log stores, StoreLogs only starts the sync, so
// that a leader's disk and its followers' work at the same time: call WaitSynced before counting an entry as stored.
type Log struct {
	db     *DB
	serial uint64

	mu sync.Mutex
	// synced is closed once the last append is durable. unsynced counts the appends since all were.
	synced   <-chan struct{}
	unsynced int
}

// Log returns the log of the replica with this serial. Use one Log for each replica.
func (db *DB) Log(serial uint64) *Log { return &Log{db: db, serial: serial} }

func logKey(serial, index uint64) []byte {
	return binary.BigEndian.AppendUint64(replicaKey(tagLog, serial), index)
}

func (l *Log) key(index uint64) []byte { return logKey(l.serial, index) }

func (l *Log) edge(move func(*pebble.Iterator) bool) (index uint64, err error) {
	l.WaitSynced()
	it, err := l.db.pebble.NewIter(&pebble.IterOptions{LowerBound: l.key(0), UpperBound: replicaKey(tagLog, l.serial+1)})
	if err != nil {
		return 0, err
	}
	if move(it) {
		index = binary.BigEndian.Uint64(it.Key()[9:])
	}
	return index, it.Close()
}

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) { return l.edge((*pebble.Iterator).First) }

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) { return l.edge((*pebble.Iterator).Last) }

// GetLog implements raft.LogStore.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	value, found, err := get(l.db.pebble, l.key(index))
	if !found && err == nil { // its round may not have begun
		l.WaitSynced()
		value, found, err = get(l.db.pebble, l.key(index))
	}
	if err != nil {
		return err
	}
	if !found {
		return raft.ErrLogNotFound // Raft compares with ==
	}
	r := wire.NewReader(value)
	*entry = raft.Log{Index: index, Term: r.Uint(), Type: raft.LogType(r.Byte()), Data: r.Rest()}
	if err := r.Err(); err != nil {
		return fmt.Errorf("log entry %d of replica %d: %w", index, l.serial, err)
	}
	return nil
}

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore, except that the entries are durable only after WaitSynced. It keeps their data.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	if l.synced != nil && notify.Closed(l.synced) {
		l.unsynced = 0
	}
	l.synced = l.db.append(l.serial, entries)
	l.unsynced++
	full := l.unsynced >= maxUnsynced
	l.mu.Unlock()
	if full {
		l.WaitSynced()
	}
	return nil
}

// WaitSynced returns once every entry stored so far is durable.
func (l *Log) WaitSynced() {
	l.mu.Lock()
	synced := l.synced
	l.mu.Unlock()
	if synced != nil {
		<-synced
	}
}

// Release gives up the entries before an index, which take so many bytes. They are deleted some time later, behind the
// batches that were committed before this call.
func (l *Log) Release(before uint64, bytes int64) error {
	l.db.settleMu.Lock()
	l.db.released[l.serial] = before
	l.db.releasedBytes += bytes
	l.db.settleMu.Unlock()
	l.db.noteWork()
	return nil
}

// DeleteRange implements raft.LogStore. It needs no sync, as a later synced write covers it.
func (l *Log) DeleteRange(first, last uint64) error {
	l.WaitSynced() // or an append that waits could land behind it
	return l.db.pebble.DeleteRange(l.key(first), l.key(last+1), pebble.NoSync)
}

// Set implements raft.StableStore.
func (l *Log) Set(key, value []byte) error {
	return l.db.write(func(b *pebble.Batch) error {
		return b.Set(append(replicaKey(tagStable, l.serial), key...), value, nil)
	})
}

// Get implements raft.StableStore. A missing key gives nil.
func (l *Log) Get(key []byte) ([]byte, error) {
	value, _, err := get(l.db.pebble, append(replicaKey(tagStable, l.serial), key...))
	return value, err
}
