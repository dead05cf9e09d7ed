package coordinator

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/catalog"
	"github.com/statenode/statenode/internal/ident"
)

var snapshotTestNow = time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC)

// snapshotRecords reads words such as "09T23/keep": a day and hour of January, and a mark if it is not plainly complete.
func snapshotRecords(t *testing.T, words string) (list []catalog.Snapshot) {
	for word := range strings.FieldsSeq(words) {
		when, mark, _ := strings.Cut(word, "/")
		at, err := time.Parse("2006-01-02T15", "2027-01-"+when)
		if err != nil {
			t.Fatal(err)
		}
		r := catalog.Snapshot{ID: when, Time: at.UnixMicro(), Phase: catalog.SnapshotComplete, Keep: mark == "keep"}
		if mark != "" && !r.Keep {
			r.Phase = catalog.SnapshotPhase(mark)
		}
		if r.Phase == catalog.SnapshotCleared {
			r.Error = "why"
		}
		list = append(list, r)
	}
	return list
}

func TestExpiredSnapshots(t *testing.T) {
	for _, c := range []struct {
		name, list  string
		keep, daily int
		want        string
	}{
		{"the newest stay", "10T01 10T02 10T03 10T04", 2, 0, "10T01 10T02"},
		{"the last of each day stays", "07T05 08T01 08T23 09T00 09T09 10T01 10T02", 1, 3, "07T05 08T01 09T00 10T01"},
		{"idle days do not count", "01T01 02T01 10T01", 1, 2, "01T01"},
		{"keep is exempt and uncounted", "10T01/keep 10T02 10T03 10T04/keep", 1, 0, "10T02"},
		{"only complete ones count", "10T01 10T02/cleared 10T03/uploading 10T04/sealed 10T05/deleting", 1, 0, ""},
		{"one always stays", "10T01 10T02", 0, 0, "10T01"},
		{"old failures go", "08T01/cleared 08T02/failed 10T01/cleared", 1, 0, "08T01"},
	} {
		got := expiredSnapshots(snapshotRecords(t, c.list), c.keep, c.daily, snapshotTestNow)
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: expired %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPeriodicDue(t *testing.T) {
	const interval = 3 * time.Hour
	for _, c := range []struct {
		list string
		up   time.Duration
		want bool
	}{
		{"", time.Hour, false},
		{"", interval, true},
		{"10T10", 2 * interval, false},
		{"10T09", time.Second, true},
		{"10T01/uploading", interval, false},
		{"10T11/cleared", time.Second, true},
		{"20T00", interval, true},
	} {
		if got := periodicDue(&catalog.Snapshots{List: snapshotRecords(t, c.list)}, snapshotTestNow.Add(-c.up), snapshotTestNow, interval); got != c.want {
			t.Errorf("after %q, up for %s: due is %v", c.list, c.up, got)
		}
	}
}

func TestViewsMustAgree(t *testing.T) {
	sent, applied := pinnedView{Sent: map[int]uint64{1: 5}}, pinnedView{Applied: map[int]uint64{0: 5}}
	if err := checkViewsAgree([]pinnedView{sent, applied}); err != nil {
		t.Error(err)
	}
	for name, views := range map[string][]pinnedView{
		"the target is behind": {sent, {}},
		"the home is behind":   {{}, applied},
		"revisions differ":     {{}, {Revision: fsm.Revision{Number: 1}}},
	} {
		if checkViewsAgree(views) == nil {
			t.Errorf("%s, and yet the views agree", name)
		}
	}
}

func TestLostUploads(t *testing.T) {
	state, r := &catalog.State{Nodes: []catalog.Node{{ID: 7}}}, catalog.Snapshot{Uploaders: []ident.Node{0, 7}}
	working := uploadPoll{7: {Bytes: map[int]int64{1: 0}}}
	watch, now := uploaderWatch{time.Minute, map[ident.Node]time.Time{}}, snapshotTestNow
	for i, step := range []struct {
		poll uploadPoll
		lost bool
	}{{nil, false}, {working, false}, {nil, false}, {nil, true}, {working, false}, {uploadPoll{7: {}}, true}} {
		now = now.Add(watch.patience)
		if failure := watch.lostUpload(state, r, step.poll, now); (failure != nil) != step.lost || step.lost && *failure.Unless != 1 {
			t.Errorf("poll %d gave %+v", i, failure)
		}
	}
	for _, nodes := range [][]catalog.Node{nil, {{ID: 7, Removed: true}}} {
		state, watch := &catalog.State{Nodes: nodes}, uploaderWatch{time.Minute, map[ident.Node]time.Time{}}
		if watch.lostUpload(state, r, working, now) != nil || watch.lostUpload(state, r, nil, now) == nil {
			t.Errorf("with the nodes %+v, an uploader that has left must fail the snapshot once it is silent, and only then", nodes)
		}
	}
}
