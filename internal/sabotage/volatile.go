//go:build chaos

package sabotage

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/statenode/statenode/internal/sabotage/orders"
)

// volatileSync is long enough that a power cut nearly always falls inside one.
const volatileSync = 120 * time.Millisecond

// volatileFS has files that, under orders.DiskVolatile, reach the operating system only when they are synced or closed.
// Changes to directories always reach it at once.
type volatileFS struct {
	vfs.FS
	agent *Agent
}

func (v volatileFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return v.wrap(v.FS.Create(name, category))
}

func (v volatileFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return v.wrap(v.FS.ReuseForWrite(from, to, category))
}

func (v volatileFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	v.agent.meets(orders.DiskLow, orders.DiskFull)
	return v.FS.GetDiskUsage(path)
}

// meets returns the disk's fault, and reports that it has fired if it is one that the caller is about to run into.
func (a *Agent) meets(faults ...orders.Disk) orders.Disk {
	s := a.current.Load()
	if slices.Contains(faults, s.Disk) {
		a.fired(s, orders.FiredDisk)
	}
	return s.Disk
}

func (v volatileFS) wrap(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return &volatileFile{File: f, agent: v.agent}, nil
}

type volatileFile struct {
	vfs.File
	agent *Agent

	mu       sync.Mutex
	unsynced []func() (int, error)
}

func (f *volatileFile) Write(p []byte) (int, error) { return f.hold(p, f.File.Write) }

func (f *volatileFile) WriteAt(p []byte, offset int64) (int, error) {
	return f.hold(p, func(p []byte) (int, error) { return f.File.WriteAt(p, offset) })
}

func (f *volatileFile) hold(p []byte, write func([]byte) (int, error)) (int, error) {
	kept := slices.Clone(p) // Go allocates whole pages at the start of a page, as direct I/O needs
	disk := f.agent.meets(orders.DiskVolatile, orders.DiskHung, orders.DiskFull)
	f.mu.Lock()
	f.unsynced = append(f.unsynced, func() (int, error) { return write(kept) })
	f.mu.Unlock()
	if disk != orders.DiskVolatile {
		if err := f.flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (f *volatileFile) flush() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := 0; i < len(f.unsynced) && err == nil; i++ {
		_, err = f.unsynced[i]()
	}
	f.unsynced = nil
	return err
}

func (f *volatileFile) sync(sync func() error) error {
	if f.agent.meets(orders.DiskHung) == orders.DiskVolatile {
		time.Sleep(volatileSync)
	}
	if err := f.flush(); err != nil {
		return err
	}
	return sync()
}

func (f *volatileFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *volatileFile) SyncData() error { return f.sync(f.File.SyncData) }
func (f *volatileFile) Close() error    { return errors.Join(f.flush(), f.File.Close()) }

// SyncTo only starts a write-back, and says that it promises nothing.
func (f *volatileFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }
