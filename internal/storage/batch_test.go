package storage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A change may be in the batch, the buffer, the row cache or Pebble. None of that may show.
func TestBatchesGetsAndIteratorsAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	db := open(t, vfs.NewMem())
	spaces, models := []Space{must(db.NewSpace()), must(db.NewSpace())}, []map[string]string{{}, {}}
	batches := []*Batch{spaces[0].NewBatch(), spaces[1].NewBatch()}
	const keys = 40
	name := func(i int) string { return fmt.Sprintf("%02d", i) }
	expectKey := func(r Reader, model map[string]string, key string) {
		t.Helper()
		got, found, err := r.Get([]byte(key))
		if want, present := model[key]; err != nil || found != present || string(got) != want {
			t.Fatalf("key %s is %q (%t, %v), want %q", key, got, found, err, want)
		}
		clear(got) // it is the caller's
	}
	expectAll := func(r Reader, model map[string]string) {
		t.Helper()
		want := ""
		for _, key := range slices.Sorted(maps.Keys(model)) {
			want += key + "=" + model[key] + " "
		}
		expect(t, r, want)
	}
	for round := range 2000 {
		which := random.IntN(len(spaces))
		b, model := batches[which], maps.Clone(models[which])
		for i := range random.IntN(30) {
			n, choice := random.IntN(keys), random.IntN(200)
			switch key := name(n); {
			case choice == 0:
				b.DeleteRange([]byte(key), []byte(name(n+2)))
				delete(model, key)
				delete(model, name(n+1))
			case choice == 1:
				expectAll(b, model)
			case choice < 40:
				expectKey(b, model, key)
			case choice < 80:
				b.Delete([]byte(key))
				delete(model, key)
			case choice < 90:
				b.Set([]byte(key), nil)
				model[key] = ""
			default:
				prefix := fmt.Append(nil, round)
				model[key] = fmt.Sprintf("%d/%d", round, i)
				b.Share([]byte(key), prefix, fmt.Appendf(nil, "/%d", i))
				clear(prefix)
			}
		}
		if random.IntN(10) > 0 {
			check(b.Commit())
			models[which] = model
		}
		b.Reset()
		for n := range 2 * keys {
			expectKey(spaces[which], models[which], name(n%keys))
		}
		if random.IntN(10) == 0 {
			expectAll(spaces[which], models[which])
		}
	}
}

func TestARacingReaderLeavesNoOldRowBehind(t *testing.T) {
	space, key := must(open(t, vfs.NewMem()).NewSpace()), []byte("k")
	var committed atomic.Int64
	const last = 5000
	read := func() {
		least := committed.Load()
		value, _, err := space.Get(key)
		if got, _ := strconv.ParseInt(string(value), 10, 64); err != nil || got < least {
			t.Errorf("read %q (%v) after %d was committed", value, err, least)
		}
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 3 {
		readers.Go(func() {
			for committed.Load() < last {
				read()
			}
		})
	}
	for n := int64(1); n <= last; n++ {
		b := space.NewBatch()
		b.Set(key, strconv.AppendInt(nil, n, 10))
		check(b.Commit())
		b.Reset()
		committed.Store(n)
		if n%3 > 0 {
			check(space.spill())
		}
		read()
	}
}

func TestSyncsAreSpacedOnlyWhileShared(t *testing.T) {
	var s syncSpacer
	now := time.Now()
	for _, phase := range []struct {
		appends int64
		spaced  bool
	}{{1, false}, {2 * busyAppends, true}, {1, false}, {2 * busyAppends, true}} {
		var spaced bool
		for range 20 {
			s.appends.Add(phase.appends)
			spaced = s.interval(now) > 0
		}
		if spaced != phase.spaced {
			t.Errorf("with %d appends for each sync, spaced is %t", phase.appends, spaced)
		}
	}
	if s.busy(now.Add(lull)) {
		t.Error("a node that has stopped writing is still busy")
	}
}
