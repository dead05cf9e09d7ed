package storage

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	mathrand "math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
)

// follower logs, applies and releases entries as a replica does. Entry i sets key i modulo followerKeys.
type follower struct {
	log   *Log
	batch *Batch
	last  uint64
}

const followerKeys = 16

func newFollower(db *DB, serial uint64) *follower {
	space := must(db.NewSpace())
	check(db.Add(Record{Replica: ident.Replica{Serial: serial}, Space: space}))
	return &follower{log: db.Log(serial), batch: space.NewBatch()}
}

func (f *follower) write(size int) {
	f.last++
	data := binary.BigEndian.AppendUint64(nil, f.last)
	data = append(data, make([]byte, size)...)
	_, _ = rand.Read(data[8:])
	check(f.log.StoreLog(&raft.Log{Index: f.last, Term: 1, Data: data}))
	f.log.WaitSynced()
	f.batch.Share(fmt.Append(nil, f.last%followerKeys), nil, data)
	f.batch.Set([]byte("mark"), data[:8])
	check(f.batch.Commit())
	f.batch.Reset()
	check(f.log.Release(f.last, int64(size)))
}

func number(r Reader, key string) uint64 {
	value, found, err := r.Get([]byte(key))
	if check(err); !found {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}

// afterPowerCut opens what a power cut would leave, with a share of what was not synced.
func afterPowerCut(fsys *vfs.MemFS, cfg vfs.CrashCloneCfg, look func(*DB)) {
	db := must(Open(Options{Dir: "db", FS: fsys.CrashClone(cfg)}))
	look(db)
	check(db.Close())
}

func TestAPowerCutLeavesWholeBatchesAndTheLogThatFollowsThem(t *testing.T) {
	random, fsys := mathrand.New(mathrand.NewPCG(3, 4)), vfs.NewCrashableMem()
	db := open(t, fsys)
	followers := []*follower{newFollower(db, 0), newFollower(db, 1)}
	cut := false
	for range 40 {
		for range random.IntN(40) {
			followers[random.IntN(len(followers))].write(random.IntN(2000))
			if random.IntN(15) == 0 {
				check(db.settle(random.IntN(2) == 0))
			}
		}
		afterPowerCut(fsys, vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random}, func(db *DB) {
			for i, record := range must(db.Records()) {
				mark, log := number(record.Space, "mark"), db.Log(record.Replica.Serial)
				first, last := must(log.FirstIndex()), must(log.LastIndex())
				if first > max(mark, 1) || last != followers[i].last {
					t.Fatalf("the state is at %d and the log has %d to %d, of %d", mark, first, last, followers[i].last)
				}
				for n := mark; n > 0 && n+followerKeys > mark; n-- {
					if got := number(record.Space, fmt.Sprint(n%followerKeys)); got != n {
						t.Fatalf("the state is at %d, and has the value of entry %d for that of %d", mark, got, n)
					}
				}
				cut = cut || first > 1
			}
		})
	}
	if !cut {
		t.Error("no log was ever cut")
	}
}

func TestALoneChangeReachesTheDiskByItself(t *testing.T) {
	fsys := vfs.NewCrashableMem()
	newFollower(open(t, fsys), 0).write(1)
	var mark uint64
	for deadline := time.Now().Add(time.Minute); mark == 0; time.Sleep(settleDelay / 10) {
		if time.Now().After(deadline) {
			t.Fatal("the change is still only in memory")
		}
		afterPowerCut(fsys, vfs.CrashCloneCfg{}, func(db *DB) { mark = number(must(db.Records())[0].Space, "mark") })
	}
}

func TestARecordNamesOnlyWhatIsOnTheDisk(t *testing.T) {
	fsys := vfs.NewCrashableMem()
	db := open(t, fsys)
	space := must(db.NewSpace())
	b := space.NewBatch()
	defer b.Reset()
	b.Set([]byte("mark"), []byte("1"))
	check(b.Commit())
	check(db.Add(Record{Space: space}))
	afterPowerCut(fsys, vfs.CrashCloneCfg{}, func(db *DB) { expect(t, must(db.Records())[0].Space, "mark=1 ") })
}

func TestBuffersStayBoundedWhileOneKeyIsOverwritten(t *testing.T) {
	db := open(t, vfs.NewMem())
	b, value := must(db.NewSpace()).NewBatch(), make([]byte, 1<<20)
	for range 3 * maxHeldBytes / len(value) {
		b.Share([]byte("k"), nil, value)
		check(b.Commit())
		b.Reset()
		if held := db.held.Load(); held > maxHeldBytes {
			t.Fatalf("the buffers hold %d bytes", held)
		}
	}
}

func TestReleasedEntriesAndReplacedValuesReachNoTable(t *testing.T) {
	db := open(t, vfs.NewMem())
	f := newFollower(db, 0)
	const size, entries = 1 << 10, 200
	for range entries {
		f.write(size)
	}
	check(db.settle(true))
	check(db.pebble.Flush())
	if got := db.pebble.Metrics().Total().TablesSize; got > 2*followerKeys*size {
		t.Errorf("%d keys of %d bytes take %d", followerKeys, size, got)
	}
}

func TestADroppedSpaceSpillsNothing(t *testing.T) {
	db := open(t, vfs.NewMem())
	f := newFollower(db, 0)
	f.write(1)
	check(f.batch.space.Drop())
	check(f.batch.space.spill())
	expect(t, f.batch.space, "")
	if held, buffered := db.held.Load(), db.buffered.Load(); held != 0 || buffered != 0 {
		t.Errorf("%d and %d bytes still count as buffered", held, buffered)
	}
}
