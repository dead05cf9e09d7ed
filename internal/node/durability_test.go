package node_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/statenode/statenode/internal/clustertest"
	"github.com/statenode/statenode/internal/faultdisk"
	"github.com/statenode/statenode/internal/node"
)

// slowSyncs makes the write-ahead log's syncs take time, as a disk's do, and lets a test hold them back.
type slowSyncs struct {
	vfs.FS
	power *sync.RWMutex
}

type slowFile struct {
	vfs.File
	power *sync.RWMutex
}

func (s slowSyncs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := s.FS.Create(name, category)
	return slowFile{f, s.power}, err
}

func (f slowFile) SyncData() error {
	time.Sleep(5 * time.Millisecond)
	f.power.RLock()
	defer f.power.RUnlock()
	return f.File.SyncData()
}

func TestAPowerCutOnAllNodesLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	var power sync.RWMutex
	disks := []*vfs.MemFS{vfs.NewCrashableMem(), vfs.NewCrashableMem(), vfs.NewCrashableMem()}
	c := clustertest.Start(t, 3, func(i int, cfg *node.Config) {
		cfg.Hooks.FS, cfg.Hooks.LogBytes = slowSyncs{disks[i], &power}, 4<<10
	})
	c.Must(0, "PUT", "/v1/stores/s?timeout=30s", "", nil)
	var next atomic.Int64
	var mu sync.Mutex
	var acknowledged []int
	// The first cut discards all that is unsynced; the others keep random blocks of it.
	for round, keptPercent := range []int{0, 50, 0} {
		var cut atomic.Bool
		var writers sync.WaitGroup
		for w := range 16 {
			writers.Go(func() {
				for !cut.Load() {
					i := int(next.Add(1))
					resp, err := c.Try(w%3, "PUT", key(i), fmt.Sprint(i))
					mu.Lock()
					if err == nil && resp.Status == http.StatusOK && !cut.Load() {
						acknowledged = append(acknowledged, i)
					}
					mu.Unlock()
				}
			})
		}
		clustertest.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(acknowledged) < 200*(round+1) {
				return fmt.Errorf("only %d writes", len(acknowledged))
			}
			cut.Store(true)
			// With syncs held back, the three disks are copied as of one instant.
			power.Lock()
			defer power.Unlock()
			for i, disk := range disks {
				disks[i] = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keptPercent, RNG: mathrand.New(mathrand.NewPCG(1, uint64(i)))})
			}
			return nil
		})
		c.CrashAll()
		writers.Wait()
		if err := c.Found(); err != nil {
			t.Fatal(err)
		}
		for _, i := range acknowledged {
			if got := c.Must(i%3, "GET", key(i), "", nil).Body; got != fmt.Sprint(i) {
				t.Fatalf("key %d is %q", i, got)
			}
		}
	}
	c.Verify()
}

func TestOverwritesStayBoundedAndANodeThatWasAwayCatchesUp(t *testing.T) {
	t.Parallel()
	const valueBytes, rounds = 256 << 10, 1200
	var installs atomic.Int32
	c := clustertest.Start(t, 3, func(i int, cfg *node.Config) {
		cfg.Hooks.LogBytes, cfg.Hooks.FS = 1<<20, faultdisk.NewSmall()
		if i == 2 {
			cfg.Hooks.Unloading = func(int, int) { installs.Add(1) }
		}
	})
	c.Must(0, "PUT", "/v1/stores/s?timeout=30s", "", nil)
	if err := c.Stop(2); err != nil {
		t.Fatal(err)
	}
	value := make([]byte, valueBytes)
	for i := range rounds {
		_, _ = rand.Read(value)
		c.Must(i%2, "PUT", key(i%8), string(value), nil)
	}
	// Each write is stored twice, in the log and in the state. What remains is mostly write-ahead logs kept for reuse.
	clustertest.Eventually(t, func() error {
		var size int64
		for _, text := range files(t, c.DataDir(0), false) {
			var n int64
			_, _ = fmt.Sscan(text, &n)
			size += n
		}
		if size > 200<<20 {
			return fmt.Errorf("%d MiB on disk after storing %d MiB", size>>20, 2*rounds*valueBytes>>20)
		}
		return nil
	})
	installs.Store(0)
	c.Restart(2)
	c.WaitReady(2)
	if got := c.Must(2, "GET", key((rounds-1)%8)+"&consistency=stale", "", nil).Body; got != string(value) {
		t.Fatal("a node that is ready lacks the last write")
	}
	if installs.Load() == 0 {
		t.Fatal("the log was not cut")
	}
	c.Verify()
}

// files returns the contents, or else the size, of each file under dir.
func files(t *testing.T, dir string, contents bool) map[string]string {
	t.Helper()
	found := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return nil //nolint:nilerr // a running node deletes files
		}
		if contents {
			text, _ := os.ReadFile(path)
			found[path] = string(text)
		} else if info, err := d.Info(); err == nil {
			found[path] = fmt.Sprint(info.Size())
		}
		return nil
	})
	return found
}

func TestNewerOrDamagedFilesAreRefusedByNameAndLeftAlone(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 1)
	c.Must(0, "PUT", "/v1/stores/s?timeout=30s", "", nil)
	c.Must(0, "PUT", key(1), "kept", nil)
	if err := c.Stop(0); err != nil {
		t.Fatal(err)
	}
	dir := c.DataDir(0)
	manifests, _ := filepath.Glob(filepath.Join(dir, "db", "MANIFEST-*"))
	garble := func(s string) string { return strings.Repeat("?", len(s)) }
	for _, damage := range []struct {
		path, named string
		change      func(string) string
	}{
		{filepath.Join(dir, "db", "FORMAT"), "FORMAT", func(s string) string { return strings.Replace(s, "1", "2", 1) }},
		{filepath.Join(dir, "catalog", "state"), "state", func(s string) string { return s[:len(s)/2] }},
		{filepath.Join(dir, "catalog", "raft.db"), "raft.db", garble},
		{manifests[len(manifests)-1], "db", garble},
	} {
		whole, err := os.ReadFile(damage.path)
		if err != nil {
			t.Fatal(err)
		}
		write := func(text string) {
			if err := os.WriteFile(damage.path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write(damage.change(string(whole)))
		before := files(t, dir, true)
		if err := c.Found(); err == nil || !strings.Contains(err.Error(), string(filepath.Separator)+damage.named) {
			t.Fatalf("with %s damaged: %v", damage.path, err)
		}
		if !maps.Equal(before, files(t, dir, true)) {
			t.Errorf("the directory changed although %s was refused", damage.path)
		}
		write(string(whole))
	}
	for _, part := range []string{"db", "catalog"} {
		path := filepath.Join(dir, part)
		if err := os.Rename(path, dir+".aside"); err != nil {
			t.Fatal(err)
		}
		if err := c.Found(); err == nil || !strings.Contains(err.Error(), path+" is missing") {
			t.Fatalf("without %s: %v", part, err)
		}
		if err := os.Rename(dir+".aside", path); err != nil {
			t.Fatal(err)
		}
	}
	if err := c.Found(); err != nil {
		t.Fatal(err)
	}
	if got := c.Must(0, "GET", key(1), "", nil).Body; got != "kept" {
		t.Fatalf("got %q", got)
	}
}
