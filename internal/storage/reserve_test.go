package storage

import (
	"context"
	"errors"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/faultdisk"
)

func openOnFaultDisk(t *testing.T) (*DB, *faultdisk.Disk) {
	disk := faultdisk.New()
	db, err := Open(Options{Dir: t.TempDir(), FS: disk})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		disk.Resume()
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db, disk
}

func TestCompactionsLeaveTheReserve(t *testing.T) {
	db, disk := openOnFaultDisk(t)
	space := db.space(1)
	write := func(fill func(*Batch)) {
		b := space.NewBatch()
		defer b.Reset()
		fill(b)
		if err := errors.Join(b.Commit(), space.spill(), db.pebble.Flush()); err != nil {
			t.Fatal(err)
		}
	}
	write(func(b *Batch) { b.Set([]byte("a"), nil); b.Set([]byte("m"), nil); b.Set([]byte("z"), nil) })
	disk.SetFree(minReserve/4 - 1)
	// The key that is written again keeps Pebble from dropping the range without a rewrite.
	write(func(b *Batch) {
		b.DeleteRange([]byte("b"), []byte("y"))
		b.Set([]byte("m"), nil)
		b.Set([]byte("zz"), nil)
	})
	// It fails itself, or waits behind one of Pebble's own compactions that keeps failing.
	brief, cancel := context.WithTimeout(t.Context(), compactionPause/2)
	defer cancel()
	if err := db.Reclaim(brief); err == nil || len(db.deleted) != 1 {
		t.Fatalf("with the reserve spent: %v, and %d ranges are left for later", err, len(db.deleted))
	}
	disk.SetFree(minReserve / 2)
	if err := db.Reclaim(t.Context()); err != nil || len(db.deleted) != 0 {
		t.Fatalf("with half the reserve: %v, and %d ranges are left", err, len(db.deleted))
	}
}

func TestAppendsToAHungDiskAreNoProgress(t *testing.T) {
	db, disk := openOnFaultDisk(t)
	disk.Hang()
	_, before := db.SyncProgress()
	log := db.Log(1)
	if err := log.StoreLog(&raft.Log{Index: 1, Term: 1}); err != nil {
		t.Fatal(err)
	}
	if _, done := db.SyncProgress(); done != before {
		t.Errorf("progress went from %d to %d without a sync", before, done)
	}
	disk.Resume()
	log.WaitSynced()
	if busy, done := db.SyncProgress(); busy || done == before {
		t.Errorf("after the sync: busy is %t, and progress went from %d to %d", busy, before, done)
	}
}

func TestTheMemTableFitsTheReserve(t *testing.T) {
	for size, want := range map[int64]uint64{1 << 30: minMemTableBytes, 15 << 30: 48 << 20, 1 << 40: maxMemTableBytes} {
		disk := faultdisk.New()
		disk.SetFree(size)
		if got := memTableFor(disk, t.TempDir()); got != want {
			t.Errorf("a disk of %d GiB gets %d MiB", size>>30, got>>20)
		}
	}
}
