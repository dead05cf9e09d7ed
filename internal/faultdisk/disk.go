// Package faultdisk is a file system for tests that can hang and fill up.
package faultdisk

import (
	"cmp"
	"io/fs"
	"math"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Disk is the real file system, for node.Hooks.FS, with a size and the power to hang. It counts only what was written
// through it, preallocated space included. It is safe for concurrent use.
type Disk struct {
	vfs.FS

	mu sync.Mutex
	// files maps each name to its extent, which hard links share.
	files               map[string]*extent
	size, used, refused int64
	// resumed is nil unless the disk hangs.
	resumed chan struct{}
}

type extent struct {
	bytes int64
	links int
}

// New returns a disk with room for anything.
func New() *Disk {
	return &Disk{FS: vfs.Default, files: map[string]*extent{}, size: math.MaxInt64}
}

// NewSmall returns a disk that has the least reserve and the smallest memtable, which is chosen when a database opens.
func NewSmall() *Disk {
	d := New()
	d.size = 8 << 30
	return d
}

// Hang makes writes, syncs and the creation of files wait until Resume, which must come before the node stops.
func (d *Disk) Hang() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.resumed == nil {
		d.resumed = make(chan struct{})
	}
}

// Resume ends a Hang, if there is one.
func (d *Disk) Resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.resumed != nil {
		close(d.resumed)
		d.resumed = nil
	}
}

func (d *Disk) wait() {
	d.mu.Lock()
	resumed := d.resumed
	d.mu.Unlock()
	if resumed != nil {
		<-resumed
	}
}

// SetFree resizes the disk so that it has this much room.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.size = d.used + bytes
}

// Usage returns the bytes in use and free, and how many calls have failed with ENOSPC.
func (d *Disk) Usage() (used, free, refused int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used, d.size - d.used, d.refused
}

// GetDiskUsage implements vfs.FS.
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	used, free, _ := d.Usage()
	return vfs.DiskUsage{AvailBytes: uint64(free), TotalBytes: uint64(used + free), UsedBytes: uint64(used)}, nil
}

// Unwrap implements vfs.FS.
func (d *Disk) Unwrap() vfs.FS { return d.FS }

// bind makes name refer to e, or to nothing if e is nil. The caller holds mu.
func (d *Disk) bind(name string, e *extent) {
	old := d.files[name]
	delete(d.files, name)
	if e != nil {
		d.files[name] = e
		e.links++
	}
	if old != nil {
		if old.links--; old.links == 0 {
			d.used -= old.bytes
		}
	}
}

// record notes a change of names, unless it failed.
func (d *Disk) record(err error, change func()) error {
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		change()
	}
	return err
}

func (d *Disk) move(from, to string) {
	d.bind(to, d.files[from])
	d.bind(from, nil)
}

// Create implements vfs.FS.
func (d *Disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.wait()
	file, err := d.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	f := &diskFile{File: file, disk: d, name: name, extent: &extent{}}
	return f, d.record(nil, func() { d.bind(name, f.extent) })
}

// ReuseForWrite implements vfs.FS.
func (d *Disk) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.wait()
	file, err := d.FS.ReuseForWrite(from, to, category)
	if err != nil {
		return nil, err
	}
	f := &diskFile{File: file, disk: d, name: to}
	return f, d.record(nil, func() {
		d.move(from, to)
		f.extent = cmp.Or(d.files[to], &extent{})
		d.bind(to, f.extent)
	})
}

// Link implements vfs.FS.
func (d *Disk) Link(from, to string) error {
	return d.record(d.FS.Link(from, to), func() { d.bind(to, d.files[from]) })
}

// Rename implements vfs.FS.
func (d *Disk) Rename(from, to string) error {
	return d.record(d.FS.Rename(from, to), func() { d.move(from, to) })
}

// Remove implements vfs.FS.
func (d *Disk) Remove(name string) error {
	return d.record(d.FS.Remove(name), func() { d.bind(name, nil) })
}

// RemoveAll implements vfs.FS.
func (d *Disk) RemoveAll(dir string) error {
	return d.record(d.FS.RemoveAll(dir), func() {
		for name := range d.files {
			if strings.HasPrefix(name+"/", dir+"/") {
				d.bind(name, nil)
			}
		}
	})
}

// diskFile is written from its start, in order, as Pebble does.
type diskFile struct {
	vfs.File
	disk   *Disk
	name   string
	extent *extent
	offset int64
}

// grow takes the room for the file to reach end.
func (f *diskFile) grow(end int64) error {
	d := f.disk
	d.wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	more := end - f.extent.bytes
	if more <= 0 || f.extent.links == 0 {
		return nil
	}
	if more > d.size-d.used {
		d.refused++
		return &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	d.used, f.extent.bytes = d.used+more, end
	return nil
}

func (f *diskFile) Write(p []byte) (int, error) {
	if err := f.grow(f.offset + int64(len(p))); err != nil {
		return 0, err
	}
	f.offset += int64(len(p))
	return f.File.Write(p)
}

func (f *diskFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.grow(offset + int64(len(p))); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}

func (f *diskFile) Preallocate(offset, length int64) error { return f.grow(offset + length) }

func (f *diskFile) Sync() error {
	f.disk.wait()
	return f.File.Sync()
}

func (f *diskFile) SyncData() error {
	f.disk.wait()
	return f.File.SyncData()
}

func (f *diskFile) SyncTo(length int64) (bool, error) {
	f.disk.wait()
	return f.File.SyncTo(length)
}
