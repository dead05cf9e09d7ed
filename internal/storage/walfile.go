package storage

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	// zeroBytes are written ahead at a time.
	zeroBytes = 512 << 10
	// smallSyncBytes is the most that a sync may add for zeros to be worth writing, which doubles what the disk gets.
	smallSyncBytes = 32 << 10
)

// walFile is a write-ahead log that writes zeros ahead of small syncs. Those then overwrite blocks and leave the file's size
// alone, so the file system has no metadata to sync, which halves their cost. Pebble gets the same by reusing old logs, but
// only once it has filled several.
type walFile struct {
	vfs.File
	// size is that of the file, of which so much has been written and synced.
	size, written, synced int64
}

func newWALFile(f vfs.File) (vfs.File, error) {
	info, err := f.Stat()
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &walFile{File: buffered(f), size: info.Size()}, nil
}

func (f *walFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.written += int64(n)
	return n, err
}

func (f *walFile) SyncData() error {
	if f.written > f.size && f.written-f.synced <= smallSyncBytes {
		if _, err := f.WriteAt(make([]byte, zeroBytes), f.written); err != nil {
			return err
		}
		f.size = f.written + zeroBytes
	}
	f.synced = f.written
	return f.File.SyncData()
}
