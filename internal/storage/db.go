// Package storage keeps every replica's state, Raft log, term and vote in one Pebble database, so that all groups
// share one write-ahead log and its syncs. Recovery yields a prefix of what Pebble was given, so a synced write makes all
// earlier ones durable. Changes to state first wait in a buffer (buffer.go), and the log entries that would repeat them
// are kept until they have left it (settle.go).
//
// The file FORMAT holds the version of this layout. Integers in keys are big-endian.
//
//	d space(4) key      state; see package fsm
//	l serial(8) index(8)  a Raft log entry: term (varint), type (byte), data
//	n                   the last space issued
//	r serial(8)         a replica's Record: partition, node, space (varints)
//	t serial(8) name    Raft's term and vote
//	x space(4)          marks a space that no replica uses; Open drops it
//
// A DB is safe for concurrent use, but nothing may be used after Close. A failed write to the write-ahead log, or
// corruption found while running, ends the process.
package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/statenode/statenode/internal/notify"
)

const (
	tagState   = 'd'
	tagLog     = 'l'
	tagCounter = 'n'
	tagRecord  = 'r'
	tagStable  = 't'
	tagUnused  = 'x'

	loadDir = "loading"

	// A larger memtable halves the flushes of keys that are written again and again, but needs a larger reserve.
	minMemTableBytes, maxMemTableBytes = 32 << 20, 64 << 20
	// blockCacheBytes is what the cache has beside the two memtables that count against it.
	blockCacheBytes = 192 << 20
)

// Options say where a database is.
type Options struct {
	Dir string
	// FS defaults to the operating system's.
	FS     vfs.FS
	Logger *slog.Logger
	// ReadOnly opens an existing database and writes nothing.
	ReadOnly bool
	// MustExist refuses to create a database.
	MustExist bool
}

// DB is a node's database.
type DB struct {
	pebble   *pebble.DB
	options  *pebble.Options
	dir      string
	logger   logger
	rows     *rowCache
	spacer   syncSpacer
	appender appender
	// syncs counts waits for the disk.
	syncs notify.Meter

	spaceMu   sync.Mutex
	lastSpace uint32

	deletedMu sync.Mutex
	deleted   []deletion

	// held and buffered are the sums of buffer.held and of the buffers' changes; filled is about what the memtable has.
	held, buffered, filled atomic.Int64
	unsettled, nearlyFull  chan struct{}
	closing                chan struct{}
	wg                     sync.WaitGroup

	settleMu sync.Mutex
	spaces   map[uint32]Space
	// released has, by serial, the first entry that a log still needs.
	released      map[uint64]uint64
	releasedBytes int64
}

// OpenMemory returns an empty database that lives in memory.
func OpenMemory() (*DB, error) { return Open(Options{Dir: "memory", FS: vfs.NewMem()}) }

// Open opens or creates a database. One of another format is refused and left untouched.
func Open(o Options) (*DB, error) {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	exists, err := checkFormat(o.FS, o.Dir)
	if exists {
		err = checkManifest(o.FS, o.Dir)
	}
	if err != nil {
		return nil, err
	}
	if !exists && (o.ReadOnly || o.MustExist) {
		return nil, fmt.Errorf("the database in %s is missing; empty the data directory to join as a new node", o.Dir)
	}
	db := &DB{
		dir: o.Dir, rows: newRowCache(), logger: logger{log: o.Logger, lastError: new(atomic.Int64)},
		unsettled: make(chan struct{}, 1), nearlyFull: make(chan struct{}, 1), closing: make(chan struct{}),
		appender: appender{wake: make(chan struct{}, 1), ample: make(chan struct{}, 1)},
		spaces:   map[uint32]Space{}, released: map[uint64]uint64{},
	}
	db.options = pebbleOptions(o, db.logger)
	db.options.EventListener.WALCreated = func(pebble.WALCreateInfo) { db.filled.Store(0) }
	db.options.ErrorIfNotExists, db.options.ErrorIfNotPristine = exists, !exists
	if db.pebble, err = pebble.Open(o.Dir, db.options); err != nil {
		return nil, fmt.Errorf("open the database in %s: %w", o.Dir, err)
	}
	if !exists {
		err = writeFormat(o.FS, o.Dir)
	}
	if err == nil && !o.ReadOnly {
		err = db.tidy()
		db.wg.Go(db.settleOften)
		db.wg.Go(db.appendRounds)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the database in %s: %w", o.Dir, err), db.Close())
	}
	return db, nil
}

func pebbleOptions(o Options, log logger) *pebble.Options {
	memTableBytes := memTableFor(o.FS, o.Dir)
	p := &pebble.Options{
		FS:                          reservingFS{o.FS, o.Dir},
		ReadOnly:                    o.ReadOnly,
		Logger:                      log,
		FormatMajorVersion:          pebble.FormatTableFormatV6,
		CacheSize:                   blockCacheBytes + 2*int64(memTableBytes),
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: 4,
		// A higher threshold compacts less, but leaves deleted data on a disk to which nothing more is written.
		L0CompactionThreshold: 4,
		L0StopWritesThreshold: 64,
		LBaseMaxBytes:         256 << 20,
		// Deleted stores and truncated logs leave the disk even when nothing else is written.
		FlushDelayDeleteRange:      deleteFlushDelay,
		CompactionConcurrencyRange: func() (int, int) { return 1, 3 },
	}
	p.TargetFileSizes[0] = 8 << 20
	p.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	p.Levels[0].BlockSize = 8 << 10
	p.Levels[0].IndexBlockSize = 128 << 10
	p.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	// Cutting a deleted range out of a file frees nothing: what is left of it keeps the whole file on the disk.
	p.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	p.EnsureDefaults()
	return p
}

// tidy removes what an interrupted load or unload left.
func (db *DB) tidy() error {
	fsys, loads := db.options.FS, db.options.FS.PathJoin(db.dir, loadDir)
	if err := errors.Join(fsys.RemoveAll(loads), fsys.MkdirAll(loads, 0o750)); err != nil {
		return err
	}
	last, found, err := get(db.pebble, []byte{tagCounter})
	if err != nil {
		return err
	}
	if found {
		db.lastSpace = binary.BigEndian.Uint32(last)
	}
	return db.each(tagUnused, func(key, _ []byte) error { return db.space(binary.BigEndian.Uint32(key)).Drop() })
}

// each visits the pairs under one tag, without the tag.
func (db *DB) each(tag byte, visit func(key, value []byte) error) error {
	it, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: []byte{tag}, UpperBound: []byte{tag + 1}})
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		err = visit(it.Key()[1:], it.Value())
	}
	return errors.Join(err, it.Close())
}

// write commits one batch and waits for the disk.
func (db *DB) write(fill func(*pebble.Batch) error) error {
	db.syncs.Begin()
	defer db.syncs.End()
	b := db.pebble.NewBatch()
	err := fill(b)
	if err == nil {
		err = b.Commit(pebble.Sync)
	}
	return errors.Join(err, b.Close())
}

// Sync makes every batch that has been committed durable.
func (db *DB) Sync() error {
	if err := db.settle(false); err != nil {
		return err
	}
	return db.write(func(b *pebble.Batch) error { return b.LogData(nil, nil) })
}

// SyncProgress reports whether a write is waiting for the disk, and how many syncs have finished.
func (db *DB) SyncProgress() (busy bool, done uint64) { return db.syncs.Progress() }

// Close closes the database. Every view and iterator must be closed first.
func (db *DB) Close() error {
	close(db.closing)
	db.wg.Wait()
	var err error
	if !db.options.ReadOnly {
		err = db.settle(true)
	}
	return errors.Join(err, db.pebble.Close())
}
