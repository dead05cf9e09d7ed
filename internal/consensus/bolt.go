package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/statenode/statenode/internal/durable"
)

// Bolt is a Log and Stable in a file of its own. Bolt has no checksums, so each entry carries one in its Extensions.
type Bolt struct {
	*raftboltdb.BoltStore
	path string
}

// OpenBolt opens or creates the file at path.
func OpenBolt(path string) (*Bolt, error) { return openBolt(path, false) }

// CheckBolt reads every entry and page of the file at path, and changes nothing.
func CheckBolt(path string) error {
	// A crash while the file was being created leaves it empty, and OpenBolt starts again.
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return err
	}
	if _, err := openBolt(path, true); err != nil {
		return err
	}
	return checkPages(path)
}

// checkPages finds damage to the list of free pages, with which a later write would panic or overwrite entries. Bolt checks
// on a goroutine whose panic cannot be caught, so the pages must have been read before.
func checkPages(path string) error {
	db, err := bbolt.Open(path, 0, boltOptions(true))
	if err != nil {
		return err
	}
	return errors.Join(db.View(func(tx *bbolt.Tx) (err error) {
		for damage := range tx.Check() {
			err = fmt.Errorf("%s is damaged: %w", path, damage)
		}
		return err
	}), db.Close())
}

func boltOptions(readOnly bool) *bbolt.Options {
	return &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType, PreLoadFreelist: true, ReadOnly: readOnly}
}

func openBolt(path string, check bool) (b *Bolt, err error) {
	defer func() {
		// Bolt panics on a damaged page.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", path, cause)
		}
	}()
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltOptions(check)})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	b = &Bolt{BoltStore: store, path: path}
	if check {
		defer store.Close()
		_, err = openLogStore(b)
		return nil, err
	}
	if err := durable.SyncDir(filepath.Dir(path)); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return b, nil
}

func checksum(l *raft.Log) []byte {
	head := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, l.Index), l.Term), byte(l.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, l.Data))
}

// StoreLogs implements raft.LogStore.
func (b *Bolt) StoreLogs(logs []*raft.Log) error {
	summed := make([]*raft.Log, len(logs))
	for i, l := range logs {
		summed[i] = &raft.Log{Index: l.Index, Term: l.Term, Type: l.Type, Data: l.Data, Extensions: checksum(l)}
	}
	return b.BoltStore.StoreLogs(summed)
}

// StoreLog implements raft.LogStore.
func (b *Bolt) StoreLog(l *raft.Log) error { return b.StoreLogs([]*raft.Log{l}) }

// GetLog implements raft.LogStore.
func (b *Bolt) GetLog(index uint64, l *raft.Log) error {
	if err := b.BoltStore.GetLog(index, l); err != nil {
		return err
	}
	if !slices.Equal(l.Extensions, checksum(l)) {
		return fmt.Errorf("wrong checksum in %s", b.path)
	}
	return nil
}

// Get implements Stable.
func (b *Bolt) Get(key []byte) ([]byte, error) {
	value, err := b.BoltStore.Get(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

// WaitSynced implements Log. Bolt has synced by the time StoreLogs returns.
func (*Bolt) WaitSynced() {}

// Release implements Log.
func (b *Bolt) Release(before uint64, _ int64) error { return b.DeleteRange(0, before-1) }
