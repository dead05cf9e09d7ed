package storage

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A twentieth of the disk, within these limits, is the reserve. A quarter of it holds a new write-ahead log, two
// flushes and what arrives between two looks at the disk.
const (
	minReserve       = reserveMemTables * minMemTableBytes
	maxReserve       = 2 << 30
	reserveMemTables = 16
)

const (
	compactionWrites vfs.DiskWriteCategory = "pebble-compaction"
	flushWrites      vfs.DiskWriteCategory = "pebble-memtable-flush"
	logWrites        vfs.DiskWriteCategory = "pebble-wal"
	// compactionStep is how much a compaction writes between two looks at the disk.
	compactionStep = 1 << 20
	// compactionPause stands in for the back-off that Pebble lacks.
	compactionPause = time.Second
)

var errNoRoom = errors.New("the disk has no room for a compaction")

// Room is the space on the database's file system, in bytes.
type Room struct{ Free, Reserve uint64 }

// Spent reports whether only the last quarter of the reserve is left, which is for finishing writes that have begun.
func (r Room) Spent() bool { return r.Free < r.Reserve/4 }

// Room measures the disk.
func (db *DB) Room() (Room, error) { return measure(db.options.FS, db.dir) }

func measure(fsys vfs.FS, dir string) (Room, error) {
	usage, err := fsys.GetDiskUsage(dir)
	return Room{Free: usage.AvailBytes, Reserve: min(max(usage.TotalBytes/20, minReserve), maxReserve)}, err
}

// memTableFor returns the size of memtable that a disk's reserve allows.
func memTableFor(fsys vfs.FS, dir string) uint64 {
	room, err := measure(fsys, dir)
	if err != nil { // Pebble has yet to create it
		room, _ = measure(fsys, fsys.PathDir(dir)) // the least, if that cannot be measured either
	}
	return min(room.Reserve/reserveMemTables, maxMemTableBytes)
}

// reservingFS fails a compaction that has spent the reserve. A compaction frees its inputs only at its end, and can be
// larger than any reserve. Pebble discards a failed one and tries again, but cannot survive a failed write to its log.
type reservingFS struct {
	vfs.FS
	dir string
}

func (r reservingFS) Unwrap() vfs.FS { return r.FS }

func (r reservingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := r.FS.Create(name, category)
	switch {
	case err == nil && category == compactionWrites:
		return &compactionFile{File: buffered(f), fs: r}, nil
	case err == nil && category == flushWrites:
		return buffered(f), nil
	case err == nil && category == logWrites:
		return newWALFile(f)
	}
	return f, err
}

func (r reservingFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := r.FS.ReuseForWrite(from, to, category)
	if err != nil {
		return nil, err
	}
	return newWALFile(f)
}

type compactionFile struct {
	vfs.File
	fs reservingFS
	// allowed is how much more may be written before the next look.
	allowed int
}

func (f *compactionFile) Write(p []byte) (int, error) {
	if f.allowed -= len(p); f.allowed < 0 {
		if room, err := measure(f.fs, f.fs.dir); err == nil && room.Spent() {
			time.Sleep(compactionPause)
			return 0, errNoRoom
		}
		f.allowed = compactionStep
	}
	return f.File.Write(p)
}
