package storage

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestZerosGoOnlyAheadOfWhatALogHasWritten(t *testing.T) {
	random, disk := rand.New(rand.NewPCG(5, 6)), vfs.NewCrashableMem()
	f := must(newWALFile(must(disk.Create("/log", logWrites))))
	check(must(disk.OpenDir("/")).Sync())
	var want []byte
	for i := range 100 {
		size := 1 + random.IntN([]int{100, smallSyncBytes, walBufferBytes / 4}[random.IntN(3)])
		piece := bytes.Repeat([]byte{byte(i + 1)}, size)
		want = append(want, piece...)
		must(f.Write(piece))
		check(f.SyncData())
		got := must(io.ReadAll(must(disk.CrashClone(vfs.CrashCloneCfg{}).Open("/log"))))
		if !bytes.Equal(bytes.TrimRight(got, "\x00"), want) || len(got) > len(want)+zeroBytes+blockBytes {
			t.Fatalf("after sync %d the file's %d bytes are not the %d written and then zeros", i, len(got), len(want))
		}
	}
}

// On a real disk the writes may be direct, and then fail unless they are aligned.
func TestAReusedLogHasWhatWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	check(os.WriteFile(path+".old", bytes.Repeat([]byte{0xff}, 3*blockBytes+1), 0o600))
	f := must(reservingFS{FS: vfs.Default}.ReuseForWrite(path+".old", path, logWrites))
	var want []byte
	for i, size := range []int{1, blockBytes - 1, blockBytes + 1, walBufferBytes - 1, 2*walBufferBytes + 3, 5} {
		piece := bytes.Repeat([]byte{byte(i + 1)}, size)
		want = append(want, piece...)
		must(f.Write(piece))
		check(f.SyncData())
		if !bytes.HasPrefix(must(os.ReadFile(path)), want) {
			t.Fatalf("write %d is not in the file", i)
		}
	}
	check(f.Close())
}
