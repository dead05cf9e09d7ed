package storage

import (
	"errors"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// blockBytes is the unit and the alignment of a log's writes.
	blockBytes     = 4 << 10
	walBufferBytes = 1 << 20
	// zeroBytes are written ahead at a time.
	zeroBytes = 256 << 10
	// smallSyncBytes is the most that a sync may add for zeros to be worth writing, which doubles what the disk gets.
	smallSyncBytes = 32 << 10
)

// walFile is a write-ahead log that is cheap to sync.
//
// It gathers what a sync covers into one write of whole blocks, which can bypass the page cache: a log is not read again,
// and would only push tables out. It also writes zeros ahead of small syncs. Those then leave the file's size alone, so the
// file system has no metadata to sync. Pebble gets that by reusing old logs, but only once it has filled several.
type walFile struct {
	vfs.File
	// tail is what the log has from offset on, which is the start of a block.
	tail   []byte
	offset int64
	// size is that of the file, and unsynced how much the log has grown since its last sync.
	size     int64
	unsynced int
}

func newWALFile(f vfs.File) (vfs.File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	bypassCache(f)
	room := make([]byte, walBufferBytes+blockBytes)
	skip := -uintptr(unsafe.Pointer(&room[0])) % blockBytes
	return &walFile{File: f, tail: room[skip:][:0:walBufferBytes], size: info.Size()}, nil
}

func (f *walFile) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), cap(f.tail)-len(f.tail))
		f.tail, rest = append(f.tail, rest[:n]...), rest[n:]
		f.unsynced += n
		if len(f.tail) == cap(f.tail) {
			if err := f.writeTail(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// writeTail writes the tail with zeros behind it, and keeps the last block if that has room left.
func (f *walFile) writeTail() error {
	n := (len(f.tail) + blockBytes - 1) / blockBytes * blockBytes
	if f.offset+int64(n) > f.size && f.unsynced <= smallSyncBytes {
		n = min(n+zeroBytes, cap(f.tail))
	}
	clear(f.tail[len(f.tail):n])
	if _, err := f.WriteAt(f.tail[:n], f.offset); err != nil {
		return err
	}
	full := len(f.tail) / blockBytes * blockBytes
	f.size, f.offset = max(f.size, f.offset+int64(n)), f.offset+int64(full)
	f.tail = append(f.tail[:0], f.tail[full:]...)
	return nil
}

func (f *walFile) writeThen(finish func() error) (err error) {
	if f.unsynced > 0 && len(f.tail) > 0 {
		err = f.writeTail()
	}
	f.unsynced = 0
	return errors.Join(err, finish())
}

func (f *walFile) Sync() error     { return f.writeThen(f.File.Sync) }
func (f *walFile) SyncData() error { return f.writeThen(f.File.SyncData) }
func (f *walFile) Close() error    { return f.writeThen(f.File.Close) }

// SyncTo promises nothing.
func (f *walFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }
