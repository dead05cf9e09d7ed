package storage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/wire"
)

const (
	// appendBatchBytes is where a round goes on in another Pebble batch.
	appendBatchBytes = 512 << 10
	// maxSyncBytes is where it syncs on the way, so that the watchdog sees a slow disk's progress.
	maxSyncBytes = 8 << 20
)

// appender stores the entries of all logs in rounds. What arrives during one round's sync is the next, which is one Pebble
// batch in key order. That costs far less than a batch for each log.
type appender struct {
	// wake tells that the next round has entries, and ample that it has ampleAppends.
	wake, ample chan struct{}

	mu      sync.Mutex
	entries []appended
	appends int
	// synced is closed when entries are durable. It is nil if there are none.
	synced chan struct{}
}

type appended struct {
	serial, index, term uint64
	kind                raft.LogType
	data                []byte
}

// append adds entries to the next round, and returns a channel that is closed once they and all earlier ones are durable.
func (db *DB) append(serial uint64, entries []*raft.Log) <-chan struct{} {
	a := &db.appender
	db.spacer.appends.Add(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range entries {
		a.entries = append(a.entries, appended{serial, e.Index, e.Term, e.Type, e.Data})
	}
	if a.appends++; a.appends == ampleAppends {
		notify.Poke(a.ample)
	}
	if a.synced == nil {
		a.synced = make(chan struct{})
		notify.Poke(a.wake)
	}
	return a.synced
}

func (db *DB) appendRounds() {
	a := &db.appender
	var entries []appended
	for open := true; open; {
		select {
		case <-a.wake:
		case <-db.closing:
			open = false
		}
		db.spacer.gather()
		a.mu.Lock()
		synced := a.synced
		entries, a.entries, a.appends, a.synced = a.entries, entries[:0], 0, nil
		select {
		case <-a.ample: // of this round
		default:
		}
		a.mu.Unlock()
		if synced == nil {
			continue
		}
		if err := db.storeRound(entries); err != nil {
			db.logger.Fatalf("store log entries: %v", err)
		}
		close(synced)
		clear(entries)
		if pause := db.spacer.interval(time.Now()); pause > 0 {
			select {
			case <-time.After(pause):
			case <-a.ample:
			}
		}
	}
}

func (db *DB) storeRound(entries []appended) (err error) {
	slices.SortStableFunc(entries, func(a, b appended) int { return cmp.Compare(a.serial, b.serial) })
	for len(entries) > 0 && err == nil {
		err = db.write(func(b *pebble.Batch) (err error) {
			for bytes := 0; len(entries) > 0 && bytes < maxSyncBytes && err == nil; entries = entries[1:] {
				if b.Len() >= appendBatchBytes {
					err = db.commit(b)
					b.Reset()
				}
				err = errors.Join(err, entries[0].addTo(b))
				bytes += len(entries[0].data)
			}
			db.noteFill(b)
			return err
		})
	}
	return err
}

func (e *appended) addTo(b *pebble.Batch) error {
	var buf [binary.MaxVarintLen64 + 1]byte
	key, head := logKey(e.serial, e.index), append(wire.AppendUint(buf[:0], e.term), byte(e.kind))
	op := b.SetDeferred(len(key), len(head)+len(e.data))
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, head):], e.data)
	return op.Finish()
}
