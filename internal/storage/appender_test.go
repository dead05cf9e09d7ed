package storage

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
)

func TestLogsThatShareRoundsKeepTheirOwnOrder(t *testing.T) {
	fsys := vfs.NewCrashableMem()
	db := open(t, fsys)
	wants := make([][]*raft.Log, 4)
	expectEntry := func(log *Log, want *raft.Log) {
		var got raft.Log
		if err := log.GetLog(want.Index, &got); err != nil || got.Term != want.Term || !bytes.Equal(got.Data, want.Data) {
			t.Errorf("entry %d of log %d has term %d and %d bytes (%v)", want.Index, log.serial, got.Term, len(got.Data), err)
		}
	}
	var writers sync.WaitGroup
	for serial := range wants {
		writers.Go(func() {
			random, log := rand.New(rand.NewPCG(7, uint64(serial))), db.Log(uint64(serial))
			var want []*raft.Log
			for term := range uint64(100) {
				size := []int{1, 100, 100, appendBatchBytes / 3}[random.IntN(4)]
				entry := &raft.Log{Index: uint64(len(want) + 1), Term: term, Data: bytes.Repeat([]byte{byte(term)}, size)}
				check(log.StoreLog(entry))
				switch want = append(want, entry); random.IntN(8) {
				case 0:
					keep := max(len(want)-2, 0)
					check(log.DeleteRange(uint64(keep+1), entry.Index))
					want = want[:keep]
				case 1:
					expectEntry(log, entry)
				default:
				}
			}
			log.WaitSynced()
			wants[serial] = want
		})
	}
	writers.Wait()
	check(db.Sync()) // for a last deletion
	afterPowerCut(fsys, vfs.CrashCloneCfg{}, func(db *DB) {
		for serial, want := range wants {
			log := db.Log(uint64(serial))
			if last := must(log.LastIndex()); last != uint64(len(want)) {
				t.Errorf("log %d ends at %d, want %d", serial, last, len(want))
			}
			for _, entry := range want {
				expectEntry(log, entry)
			}
		}
	})
}

func TestALargeRoundShowsProgressOnItsWay(t *testing.T) {
	db := open(t, vfs.NewMem())
	log, data := db.Log(1), make([]byte, maxSyncBytes/2)
	var entries []*raft.Log
	for i := range uint64(5) {
		entries = append(entries, &raft.Log{Index: i + 1, Data: data})
	}
	_, before := db.SyncProgress()
	check(log.StoreLogs(entries))
	last := must(log.LastIndex())
	if _, done := db.SyncProgress(); done != before+3 || last != 5 {
		t.Errorf("%d syncs stored %d entries", done-before, last)
	}
}
