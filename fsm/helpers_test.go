package fsm

import (
	"bytes"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/storage"
)

// epoch is the tests' first stamp, at the start of a period of idempotency keys.
const epoch = 3_000_000 * memoLife

// The stores of newRig.
const values, counters, lists, dicts = 1, 2, 3, 4

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDB(t testing.TB) *storage.DB {
	db := must(storage.OpenMemory())
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

// rig drives one machine. Queries and replies pass through their encodings, as commands must.
type rig struct {
	*Machine
	t   testing.TB
	db  *storage.DB
	now int64
}

func emptyRig(t testing.TB, db *storage.DB, partition int) *rig {
	m := must(Open(must(db.NewSpace()), partition))
	m.txn.src = fleetingReader{m.txn.src}
	return &rig{Machine: m, t: t, db: db, now: epoch}
}

// fleetingReader spoils the values of an iterator once it is closed, as Pebble may, so that a write that keeps one shows.
type fleetingReader struct{ storage.Reader }

type fleetingIterator struct {
	storage.Iterator
	lent [][]byte
}

func (f fleetingReader) NewIter(lower, upper []byte) (storage.Iterator, error) {
	it, err := f.Reader.NewIter(lower, upper)
	return &fleetingIterator{Iterator: it}, err
}

func (f *fleetingIterator) Value() []byte {
	f.lent = append(f.lent, bytes.Clone(f.Iterator.Value()))
	return f.lent[len(f.lent)-1]
}

func (f *fleetingIterator) Close() error {
	for _, value := range f.lent {
		clear(value)
	}
	return f.Iterator.Close()
}

func allKinds() Revision {
	rev := Revision{Number: 1}
	for kind := range api.KindMap + 1 {
		rev.Stores = append(rev.Stores, Store{ID: uint64(kind) + 1, Store: api.Store{Name: kind.String(), Kind: kind}})
	}
	return rev
}

// newRig returns a partition with a store of each kind.
func newRig(t testing.TB, partition int) *rig {
	r := emptyRig(t, openDB(t), partition)
	r.ok(Revise(allKinds()))
	return r
}

// setPolicy gives every store of allKinds a TTL and a history.
func (r *rig) setPolicy(ttl, history time.Duration) {
	rev := allKinds()
	rev.Number = r.txn.revision.number + 1
	for i := range rev.Stores {
		rev.Stores[i].TTL, rev.Stores[i].History = api.Duration(ttl), api.Duration(history)
	}
	r.ok(Revise(rev))
}

func entryOf(stamp int64, commands ...*Command) []byte {
	var encoded [][]byte
	for _, c := range commands {
		encoded = append(encoded, c.Append(nil))
	}
	return AppendEntry(nil, stamp, encoded)
}

func (r *rig) do(c *Command) Reply {
	reply := must(r.Apply([][]byte{entryOf(r.now, c)}, nil))[0][0]
	return must(DecodeReply(reply.Append(nil)))
}

func (r *rig) ok(c *Command) Reply {
	r.t.Helper()
	reply := r.do(c)
	if reply.Err != nil {
		r.t.Fatalf("command of kind %d: %v", c.Kind, reply.Err)
	}
	return reply
}

func (r *rig) refused(c *Command, code api.Code) Reply {
	r.t.Helper()
	version := r.Version()
	reply := r.do(c)
	if codeOf(reply.Err) != code || r.Version() != version {
		r.t.Fatalf("got %v and a version that went from %d to %d, want %s and no change", reply.Err, version, r.Version(), code)
	}
	return reply
}

func codeOf(err *api.Error) api.Code {
	if err == nil {
		return ""
	}
	return err.Code
}

func (r *rig) ask(q Query) Reply {
	q = must(DecodeQuery(q.Append(nil)))
	reply := r.Read(&q)
	return must(DecodeReply(reply.Append(nil)))
}

func (r *rig) get(store uint64, key string) api.Result {
	r.t.Helper()
	reply := r.ask(Query{Kind: QueryCommit, Ops: []api.Op{getOp(key)}, StoreIDs: []uint64{store}})
	if reply.Err != nil {
		r.t.Fatal(reply.Err)
	}
	return reply.Results[0]
}

// wait moves the clock on and sweeps nothing.
func (r *rig) wait(d time.Duration) {
	r.now += d.Microseconds()
	must(r.Apply([][]byte{entryOf(r.now)}, nil))
}

// drain ticks as a leader would, and returns how often.
func (r *rig) drain() (ticks int) {
	for ; !alive(r.NextDue(), r.now); ticks++ {
		if r.ok(Tick()); ticks > 100_000 {
			r.t.Fatal("ticks make no progress")
		}
	}
	return ticks
}

func (r *rig) viewed(use func(*View)) {
	v := must(r.View())
	use(v)
	check(r.t, v.Close())
}

func (r *rig) hash() (hash string) {
	r.viewed(func(v *View) { hash = must(v.Hash(r.t.Context())) })
	return hash
}

// stored counts the keys in a range.
func (r *rig) stored(lower, upper []byte) (n int) {
	src := reader{src: r.space}
	src.walk(lower, upper, forward, func(_, _ []byte) bool { n++; return true })
	check(r.t, src.err)
	return n
}

func (r *rig) inSection(store uint64, section byte) int {
	return r.stored(sectionKey(store, section, 0), sectionEnd(store, section))
}

func (r *rig) underTag(tag byte) int { return r.stored([]byte{tag}, []byte{tag + 1}) }

// reopen drops all that the machine holds in memory.
func (r *rig) reopen() {
	limits := r.txn.limits
	r.Machine = must(Open(r.space, r.txn.partition))
	r.txn.limits = limits
}

// copied returns a rig that starts from a snapshot of r, rebased if birth is set.
func (r *rig) copied(birth *Rebirth) *rig {
	space := must(r.db.NewSpace())
	r.viewed(func(v *View) {
		loader := space.NewLoader()
		check(r.t, v.Scan(r.t.Context(), loader.Add))
		check(r.t, loader.Finish())
		check(r.t, SetMark(space, v.Mark()))
	})
	if birth != nil {
		check(r.t, Rebase(space, *birth))
	}
	next := &rig{Machine: must(Open(space, r.txn.partition)), t: r.t, db: r.db, now: r.now}
	next.txn.limits = r.txn.limits
	return next
}

func getOp(key string) api.Op { return api.Op{Kind: api.OpGet, Key: []byte(key)} }

func putOp(key, value string) api.Op {
	return api.Op{Kind: api.OpPut, Key: []byte(key), Value: []byte(value)}
}

func addOp(key string, by int64) api.Op { return api.Op{Kind: api.OpAdd, Key: []byte(key), By: by} }

func appendOp(key, value string) api.Op {
	return api.Op{Kind: api.OpAppend, Key: []byte(key), Value: []byte(value)}
}

func fieldOp(key, field, value string) api.Op {
	op := putOp(key, value)
	op.Field, op.HasField = []byte(field), true
	return op
}

func commitOf(store uint64, ops ...api.Op) *Command {
	c := &Command{Kind: CommandCommit, Ops: ops}
	for range ops {
		c.StoreIDs = append(c.StoreIDs, store)
	}
	return c
}

func batchOf(store uint64, ops ...api.Op) *Command {
	c := commitOf(store, ops...)
	c.Kind = CommandBatch
	return c
}

// fill commits n operations.
func (r *rig) fill(store uint64, n int, op func(i int) api.Op) {
	for start := 0; start < n; start += api.MaxOps {
		var ops []api.Op
		for i := start; i < min(n, start+api.MaxOps); i++ {
			ops = append(ops, op(i))
		}
		r.ok(commitOf(store, ops...))
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
