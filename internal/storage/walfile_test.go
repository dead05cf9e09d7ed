package storage

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestZerosGoOnlyAheadOfWhatALogHasWritten(t *testing.T) {
	random, disk := rand.New(rand.NewPCG(5, 6)), vfs.NewCrashableMem()
	f := must(newWALFile(must(disk.Create("/log", logWrites))))
	check(must(disk.OpenDir("/")).Sync())
	var want []byte
	for i := range 100 {
		size := 1 + random.IntN([]int{100, smallSyncBytes, zeroBytes / 2}[random.IntN(3)])
		piece := bytes.Repeat([]byte{byte(i + 1)}, size)
		want = append(want, piece...)
		must(f.Write(piece))
		check(f.SyncData())
		got := must(io.ReadAll(must(disk.CrashClone(vfs.CrashCloneCfg{}).Open("/log"))))
		if !bytes.Equal(bytes.TrimRight(got, "\x00"), want) || len(got) > len(want)+zeroBytes {
			t.Fatalf("after sync %d the file's %d bytes are not the %d written and then zeros", i, len(got), len(want))
		}
	}
}
