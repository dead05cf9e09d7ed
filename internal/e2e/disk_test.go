package e2e_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/clustertest"
	"github.com/statenode/statenode/internal/faultdisk"
	"github.com/statenode/statenode/internal/node"
)

const (
	diskReserve    = 512 << 20 // of a small disk
	diskPartitions = 4
)

// diskRig is three nodes on disks that can fail, with the value stores "small" and "bulk".
type diskRig struct {
	*clustertest.Cluster
	t     *testing.T
	disks []*faultdisk.Disk
	// bulk counts the values of 1 MiB so far.
	bulk atomic.Int64
}

func startDiskRig(t *testing.T) *diskRig {
	r := &diskRig{t: t, disks: []*faultdisk.Disk{faultdisk.NewSmall(), faultdisk.NewSmall(), faultdisk.NewSmall()}}
	r.Cluster = clustertest.Start(t, 3, clustertest.WithDisks(r.disks...))
	t.Cleanup(func() {
		for i, d := range r.disks {
			d.Resume()
			if _, _, refused := d.Usage(); refused > 0 {
				t.Errorf("Pebble met ENOSPC %d times on %s", refused, r.Name(i))
			}
		}
	})
	r.Must(0, "PUT", "/v1/stores/small?timeout=1m", "", nil)
	r.Must(0, "PUT", "/v1/stores/bulk?timeout=1m", "", nil)
	r.WaitSettled()
	return r
}

// diskKey returns a key with a prefix on a partition.
func diskKey(prefix string, partition int) string {
	for n := 0; ; n++ {
		if key := fmt.Sprintf("%s-%d", prefix, n); (api.Align{}).Partition([]byte(key), diskPartitions) == partition {
			return key
		}
	}
}

func (r *diskRig) expect(status, via int, method, path, body string) error {
	resp, err := r.Try(via, method, path, body)
	if err == nil && resp.Status != status {
		err = fmt.Errorf("%s %s on %s: status %d, want %d: %.200s", method, path, r.Name(via), resp.Status, status, resp.Body)
	}
	return err
}

// awaitPuts waits until a put to each partition gets a status.
func (r *diskRig) awaitPuts(status, via int) {
	r.t.Helper()
	for partition := range diskPartitions {
		clustertest.Eventually(r.t, func() error {
			return r.expect(status, via, "PUT", "/v1/stores/small/keys/"+diskKey("probe", partition)+"?timeout=1s", "x")
		})
	}
}

// fill writes up to so many values of 1 MiB that do not compress, and returns the status that stopped it, or 200.
func (r *diskRig) fill(via, mebibytes int) int {
	var stopped atomic.Int64
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			value := make([]byte, 1<<20)
			for n := 0; n < mebibytes/4 && stopped.Load() == 0; n++ {
				_, _ = rand.Read(value)
				resp, err := r.Try(via, "PUT", fmt.Sprintf("/v1/stores/bulk/keys/%d?timeout=1m", r.bulk.Add(1)), string(value))
				if err != nil {
					r.t.Error(err)
					return
				}
				if resp.Status != http.StatusOK {
					stopped.Store(int64(resp.Status))
				}
			}
		})
	}
	writers.Wait()
	return max(int(stopped.Load()), http.StatusOK)
}

// startWriters writes through every node. The function that it returns ends that, and checks that all is as answered.
func (r *diskRig) startWriters() (check func()) {
	var answers sync.Map
	var ended atomic.Bool
	var writers sync.WaitGroup
	for via := range r.Size() {
		writers.Go(func() {
			for n := 0; !ended.Load(); n++ {
				key := fmt.Sprintf("w%d-%d", via, n)
				if resp, err := r.Try(via, "PUT", "/v1/stores/small/keys/"+key+"?timeout=1s", key); err == nil {
					answers.Store(key, resp.Status)
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	end := func() { ended.Store(true); writers.Wait() }
	r.t.Cleanup(end)
	clustertest.Eventually(r.t, func() error { return r.expect(http.StatusOK, 0, "GET", "/v1/stores/small/keys/w0-3", "") })
	return func() {
		end()
		stored := r.Must(0, "GET", "/v1/stores/small/export?timeout=1m", "", nil).Body
		for key, status := range answers.Range {
			present := strings.Contains(stored, fmt.Sprintf(`"value":%q`, key))
			if status != http.StatusGatewayTimeout && present != (status == http.StatusOK) {
				r.t.Errorf("the put of %s got status %d, but present is %t", key, status, present)
			}
		}
		r.WaitSettled()
		r.Verify()
	}
}

// awaitHandOver waits until the victim leads nothing and every partition takes a write, and returns the time since began.
func (r *diskRig) awaitHandOver(victim int, began time.Time) time.Duration {
	r.t.Helper()
	other := (victim + 1) % 3
	clustertest.Eventually(r.t, func() error {
		for _, p := range r.Status(other).Partitions {
			if p.Leader == "" || p.Leader == r.Name(victim) {
				return fmt.Errorf("partition %d is led by %q", p.ID, p.Leader)
			}
		}
		return nil
	})
	r.awaitPuts(http.StatusOK, other)
	took := time.Since(began)
	r.t.Logf("all partitions took writes elsewhere after %s", took.Round(time.Millisecond))
	// The node itself still passes requests on.
	r.awaitPuts(http.StatusOK, victim)
	return took
}

func (r *diskRig) awaitLow(nodes ...int) {
	r.t.Helper()
	for _, i := range nodes {
		clustertest.Eventually(r.t, func() error {
			if !r.Status(0).Nodes[i].DiskLow {
				return fmt.Errorf("the status does not show that the disk of %s is low", r.Name(i))
			}
			return nil
		})
	}
}

func (r *diskRig) awaitLeading(i int) {
	r.t.Helper()
	clustertest.Eventually(r.t, func() error {
		for _, p := range r.Status(i).Partitions {
			if p.Leader == r.Name(i) {
				return nil
			}
		}
		return fmt.Errorf("%s leads nothing", r.Name(i))
	})
}

func leaderDiskHangs(t *testing.T) time.Duration {
	r := startDiskRig(t)
	victim := r.Index(r.Status(0).Partitions[0].Leader)
	check := r.startWriters()
	began := time.Now()
	r.disks[victim].Hang()
	// The leader sends nothing after the first entry that it cannot sync, so no voter can catch up with the second.
	if r.expect(http.StatusOK, victim, "PUT", "/v1/stores/small/keys/"+diskKey("hung", 0)+"?timeout=500ms", "x") == nil {
		t.Error("a leader acknowledged a write that it could not sync")
	}
	_, _ = r.Try(victim, "POST", "/v1/cluster/verify?timeout=500ms", "")
	took := r.awaitHandOver(victim, began)
	if resp, err := r.Try(victim, "GET", "/healthz", ""); err != nil || resp.Status != http.StatusServiceUnavailable || !strings.Contains(resp.Body, "log syncs") {
		t.Errorf("/healthz does not name the stuck part: %+v, %v", resp, err)
	}
	r.Must((victim+1)%3, "GET", "/healthz", "", nil)
	if status := r.Status((victim + 1) % 3); !strings.Contains(strings.Join(status.Reasons, "\n"), "no progress in log syncs") {
		t.Errorf("the status does not name the stuck part: %s %q", status.Health, status.Reasons)
	}

	r.disks[victim].Resume()
	clustertest.Eventually(t, func() error { return r.expect(http.StatusOK, victim, "GET", "/healthz", "") })
	r.awaitLeading(victim)
	check()
	dumps := 0
	for line := range strings.Lines(r.Log()) {
		if strings.Contains(line, "goroutine profile") && strings.Contains(line, " node="+r.Name(victim)+" ") {
			dumps++
		}
	}
	if dumps != 1 {
		t.Errorf("the log has %d goroutine dumps, want 1", dumps)
	}
	return took
}

func leaderDiskFills(t *testing.T) time.Duration {
	r := startDiskRig(t)
	victim := r.Index(r.Status(0).Partitions[0].Leader)
	check := r.startWriters()
	r.disks[victim].SetFree(diskReserve / 5)
	took := r.awaitHandOver(victim, time.Now())
	r.Must(victim, "GET", "/healthz", "", nil)

	r.disks[victim].SetFree(1 << 40)
	r.awaitLeading(victim)
	check()
	return took
}

func TestLeaderDiskHangs(t *testing.T) { leaderDiskHangs(t) }
func TestLeaderDiskFills(t *testing.T) { leaderDiskFills(t) }

func TestDeletingAStoreEndsFullDisks(t *testing.T) {
	const written = 96
	r := startDiskRig(t)
	r.Must(0, "PUT", "/v1/stores/small/keys/kept", "before", nil)
	r.Must(0, "PUT", "/v1/stores/small/keys/deleted", "before", nil)
	if status := r.fill(0, written); status != http.StatusOK {
		t.Fatalf("status %d with room to spare", status)
	}
	r.Verify()
	// Flushes and compactions give room back by themselves, which is taken away again until the store is deleted.
	squeeze := func() {
		for _, d := range r.disks {
			d.SetFree(diskReserve - 1<<20)
		}
	}
	for partition := range diskPartitions {
		clustertest.Eventually(t, func() error {
			squeeze()
			return r.expect(http.StatusInsufficientStorage, 0, "PUT", "/v1/stores/small/keys/"+diskKey("refused", partition)+"?timeout=1s", "x")
		})
	}
	if got := r.Must(1, "GET", "/v1/stores/small/keys/kept?timeout=1m", "", nil).Body; got != "before" {
		t.Errorf("read %q from full disks", got)
	}
	r.Must(1, "DELETE", "/v1/stores/small/keys/deleted?timeout=1m", "", nil)
	squeeze()
	r.Must(2, "DELETE", "/v1/stores/bulk?timeout=1m", "", nil)
	began := time.Now()
	r.awaitPuts(http.StatusOK, 0)
	t.Logf("writes resumed after %s", time.Since(began).Round(time.Millisecond))
	for i := range r.disks {
		clustertest.Eventually(t, func() error {
			tables, err := filepath.Glob(filepath.Join(r.DataDir(i), node.DBDir, "*.sst"))
			var size int64
			for _, table := range tables {
				if info, err := os.Stat(table); err == nil {
					size += info.Size()
				}
			}
			if size > written<<20/2 {
				return fmt.Errorf("the tables of %s still take %d MiB", r.Name(i), size>>20)
			}
			return err
		})
	}
	r.WaitSettled()
	r.Verify()
}

// followerDiskFills writes more than one node has room for. The others carry on without it.
func followerDiskFills(t *testing.T, free int64, mebibytes int) {
	r := startDiskRig(t)
	r.disks[2].SetFree(free)
	r.awaitLow(2)
	if status := r.fill(0, mebibytes); status != http.StatusOK {
		t.Fatalf("status %d while two of three disks have room", status)
	}
	clustertest.Eventually(t, func() error {
		var v api.Verification
		if r.Must(0, "POST", "/v1/cluster/verify?timeout=500ms", "", &v); v.OK {
			return errors.New("the follower still takes appends")
		}
		return nil
	})
	_, left, _ := r.disks[2].Usage()
	t.Logf("the follower stopped with %d MiB free", left>>20)
	r.Must(0, "PUT", "/v1/stores/small/keys/late?timeout=1m", "x", nil)
	r.Must(2, "GET", "/v1/stores/small/keys/late?timeout=1m", "", nil)

	r.disks[2].SetFree(1 << 40)
	r.WaitSettled()
	r.Verify()
}

func TestSpentReservesRefuseEvenDeletes(t *testing.T) {
	r := startDiskRig(t)
	for _, d := range r.disks {
		d.SetFree(diskReserve / 5)
	}
	r.awaitLow(0, 1, 2)
	for partition := range diskPartitions {
		path := "/v1/stores/small/keys/" + diskKey("k", partition) + "?timeout=1s"
		clustertest.Eventually(t, func() error { return r.expect(http.StatusInsufficientStorage, 0, "DELETE", path, "") })
		clustertest.Eventually(t, func() error { return r.expect(http.StatusNotFound, 0, "GET", path, "") })
	}
	for _, d := range r.disks {
		d.SetFree(1 << 40)
	}
	r.awaitPuts(http.StatusOK, 0)
}

func TestFollowerKeepsItsReserve(t *testing.T) { followerDiskFills(t, diskReserve/4+8<<20, 48) }
