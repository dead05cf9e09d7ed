package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(t *testing.T, fsys vfs.FS) *DB {
	db := must(Open(Options{Dir: "db", FS: fsys}))
	t.Cleanup(func() { check(db.Close()) })
	return db
}

func loaded(db *DB, keys ...string) Space {
	s := must(db.NewSpace())
	l := s.NewLoader()
	for _, k := range keys {
		check(l.Add([]byte(k), []byte("v"+k)))
	}
	check(l.Finish())
	return s
}

func contents(r Reader) (text string) {
	it := must(r.NewIter(nil, nil))
	for ok := it.First(); ok; ok = it.Next() {
		text += fmt.Sprintf("%s=%s ", it.Key(), it.Value())
	}
	check(it.Close())
	return text
}

func expect(t *testing.T, r Reader, want string) {
	t.Helper()
	if got := contents(r); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAViewOutlivesChangesAndTheDrop(t *testing.T) {
	db := open(t, vfs.NewMem())
	before, s, after := loaded(db, "x"), loaded(db, "a", "b"), loaded(db, "y")
	b := s.NewBatch()
	defer b.Reset()
	b.Set([]byte("c"), []byte("12"))
	b.DeleteRange(nil, []byte("b"))
	expect(t, b, "b=vb c=12 ")
	check(b.Commit())

	view := must(s.View())
	defer view.Close()
	check(s.Drop())
	expect(t, s, "")
	expect(t, view, "b=vb c=12 ")
	expect(t, before, "x=vx ")
	expect(t, after, "y=vy ")
	if value, found, err := view.Get([]byte("c")); string(value) != "12" || !found || err != nil {
		t.Fatalf("got %q, %v, %v", value, found, err)
	}
}

func TestAPowerCutKeepsWhatWasSyncedAndOnlySpacesInUse(t *testing.T) {
	fsys := vfs.NewCrashableMem()
	db := open(t, fsys)
	record := Record{Partition: 3, Replica: ident.Replica{Node: 7, Serial: 9}, Space: loaded(db, "old")}
	check(db.Add(record))
	check(db.Switch(record, loaded(db, "new")))
	abandoned := loaded(db, "half")
	log := db.Log(9)
	check(log.Set([]byte("vote"), []byte("me")))
	check(log.StoreLog(&raft.Log{Index: 5, Term: 2, Data: []byte("entry")}))
	log.WaitSynced()

	db = open(t, fsys.CrashClone(vfs.CrashCloneCfg{}))
	records := must(db.Records())
	if len(records) != 1 || records[0].Replica != record.Replica || records[0].Partition != 3 {
		t.Fatalf("records: %+v", records)
	}
	expect(t, records[0].Space, "new=vnew ")
	expect(t, db.space(record.Space.id), "")
	expect(t, db.space(abandoned.id), "")
	if fresh := must(db.NewSpace()); fresh.id <= abandoned.id {
		t.Fatalf("space %d was issued twice", fresh.id)
	}
	var entry raft.Log
	log = db.Log(9)
	if check(log.GetLog(5, &entry)); string(entry.Data) != "entry" || string(must(log.Get([]byte("vote")))) != "me" {
		t.Fatalf("got %+v", entry)
	}

	check(db.Remove(records[0]))
	if !errors.Is(log.GetLog(5, &entry), raft.ErrLogNotFound) || must(log.Get([]byte("vote"))) != nil || len(must(db.Records())) != 0 {
		t.Fatal("the replica is not gone")
	}
}

func TestDataWithoutItsFormatFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	db := must(Open(Options{Dir: dir}))
	loaded(db, "a")
	check(db.Close())
	check(os.Remove(filepath.Join(dir, formatFile)))
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), dir) {
		t.Fatalf("got %v", err)
	}
}
