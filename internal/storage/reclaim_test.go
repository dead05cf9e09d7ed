package storage

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestALargeDeletedRangeLeavesAnIdleDisk(t *testing.T) {
	db := open(t, vfs.NewMem())
	space, value := must(db.NewSpace()), make([]byte, 64<<10)
	write := func(fill func(*Batch)) {
		b := space.NewBatch()
		defer b.Reset()
		fill(b)
		check(b.Commit())
		check(space.spill())
		check(db.pebble.Flush())
	}
	write(func(b *Batch) {
		b.Set([]byte("a"), nil)
		b.Set([]byte("z"), nil)
		for i := range 3 * largeRangeBytes / 2 / len(value) {
			_, _ = rand.Read(value)
			b.Set(fmt.Append(nil, "m", i), value)
		}
	})
	check(db.pebble.Compact(t.Context(), space.key(nil), space.end(), false))
	write(func(b *Batch) { b.DeleteRange([]byte("m"), []byte("n")) })
	check(db.ReclaimLarge(t.Context(), time.Now().Add(2*reclaimDelay)))
	m := db.pebble.Metrics()
	if size := uint64(m.Total().TablesSize) + m.Table.BackingTableSize; size > 1<<20 || contents(space) != "a= z= " {
		t.Errorf("the tables take %d bytes for %.40q", size, contents(space))
	}
}
