package fsm

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds TestAgainstModel tries")

// TestAgainstModel runs random operations, changes of policy, clock steps, snapshots and restores. The leader applies each
// entry by itself and must agree with the model. The follower applies them in random runs, is reopened and reloaded in
// between, and must hash the same.
func TestAgainstModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			db := openDB(t)
			w := &world{
				t: t, rand: rand.New(rand.NewPCG(seed, 1)), model: model{clock: epoch},
				leader: emptyRig(t, db, 0), follower: emptyRig(t, db, 0), rev: allKinds(), mirrors: map[uint64]*mirror{},
			}
			w.leader.txn.limits.sweepWork = pick(w, 1, 3, 1000)
			w.follower.txn.limits = w.leader.txn.limits
			// Some runs dwell on one kind or one way to expire, which reaches states that an even mix seldom does.
			w.focus, w.ownTTLs = w.rand.IntN(6), pick(w, 0, 30, 30, 100)
			w.publish()
			for range 400 {
				w.step()
			}
			w.checkSwept()
			w.compareReplicas()
		})
	}
}

type world struct {
	t                *testing.T
	rand             *rand.Rand
	focus, ownTTLs   int
	model            model
	leader, follower *rig
	backlog          [][]byte
	rev              Revision
	mirrors          map[uint64]*mirror
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }
func (w *world) chance(percent int) bool   { return w.rand.IntN(100) < percent }
func (w *world) duration() time.Duration   { return time.Duration(pick(w, 1, 2, 3, 5, 9)) * time.Second }
func (w *world) key() []byte {
	return []byte(pick(w, "a", "a", "a", "a\x00", "a\x00\x01", "a\xff", "\xff"))
}

func (w *world) store() *Store {
	if w.focus < len(w.rev.Stores) && w.chance(90) {
		return &w.rev.Stores[w.focus]
	}
	return &w.rev.Stores[w.rand.IntN(len(w.rev.Stores))]
}

// log applies one entry, whose stamp may be older than the clock as a new leader's can be.
func (w *world) log(commands ...*Command) []Reply {
	stamp := w.model.clock
	if stamp == w.leader.Clock() && w.chance(20) {
		stamp -= 5 * second
	}
	entry := entryOf(stamp, commands...)
	w.backlog = append(w.backlog, entry)
	return must(w.leader.Apply([][]byte{entry}, nil))[0]
}

func (w *world) step() {
	switch n := w.rand.IntN(100); {
	case n < 50:
		w.write()
	case n < 68:
		w.model.clock += pick[int64](w, 1, second/2, second/2, second-1, second, second, 2*second, 4*second)
		w.model.purge()
		w.log()
	case n < 76:
		w.log(Tick())
		w.model.version = w.leader.Version()
	case n < 82:
		w.changeStore()
	case n < 83:
		s, prefix := w.store(), w.key()
		w.log(&Command{Kind: CommandDeletePrefix, Store: s.ID, Prefix: prefix})
		w.model.deletePrefix(s.ID, string(prefix))
	case n < 85:
		w.checkSwept()
	case n < 88:
		w.compareReplicas()
	default:
		w.checkPages()
	}
	expect(w.t, "version", w.leader.Version(), w.model.version)
	w.checkScan(w.store().ID)
}

func (w *world) op(s *Store) api.Op {
	writing := [...]api.OpKind{api.OpPut, api.OpAdd, api.OpAppend, api.OpPut}[s.Kind]
	op := api.Op{Key: w.key(), Kind: pick(w, writing, writing, writing, writing, writing, api.OpGet, api.OpTouch, api.OpTouch, api.OpDelete, api.OpCheck)}
	if op.Kind == api.OpDelete && s.Kind == api.KindList && w.chance(70) {
		op.Kind = api.OpTouch
	}
	if op.HasIfVersion = op.Kind == api.OpCheck || w.chance(10); op.HasIfVersion {
		op.IfVersion = w.model.stores[s.ID].keys[string(op.Key)].version + pick[uint64](w, 0, 0, 0, 1)
	}
	if s.Kind == api.KindMap && (op.Kind == api.OpPut || (op.Kind == api.OpGet || op.Kind == api.OpDelete) && w.chance(70)) {
		op.Field, op.HasField = []byte(pick(w, "", "f", "f\x00\x01", "g", "\xff")), true
	}
	if op.Kind != writing {
		return op
	}
	if s.Kind == api.KindCounter {
		op.By = pick[int64](w, 0, 1, -7, 100, math.MaxInt64, math.MinInt64)
	} else if w.chance(90) {
		op.Value = fmt.Append(nil, w.rand.IntN(1e6))
	}
	if s.Kind == api.KindList && w.chance(25) {
		op.Keep = pick(w, 1, 2, 3, 5, 8, 70)
	}
	if w.chance(w.ownTTLs) {
		op.TTL = pick(w, 3*time.Second, 3*time.Second, w.duration())
		if w.chance(10) {
			op.TTL, op.Expires = 0, w.model.clock+w.duration().Microseconds()-2*second
		}
	}
	return op
}

func (w *world) write() {
	c := &Command{Kind: pick(w, CommandCommit, CommandBatch)}
	for range pick(w, 1, 1, 2, 5) {
		s := w.store()
		op := w.op(s)
		repeats := 1
		if (op.Kind == api.OpAppend || op.Kind == api.OpPut && op.HasField) && w.chance(3) {
			repeats, op.HasIfVersion, op.IfVersion = smallRangeKeys+10, false, 0
		}
		for i := range repeats {
			if op.HasField && repeats > 1 {
				op.Field = fmt.Append(nil, i)
			}
			c.Ops, c.StoreIDs = append(c.Ops, op), append(c.StoreIDs, s.ID)
		}
	}
	reply := w.log(c)[0]
	if c.Kind == CommandCommit {
		results, code, at := w.model.commit(c.Ops, c.StoreIDs)
		if expect(w.t, "commit's error", codeOf(reply.Err), code); code != "" {
			expect(w.t, "op_index", *reply.Err.OpIndex, at)
		}
		w.same("results", reply.Results, results)
		return
	}
	for i, res := range reply.Results {
		results, code, _ := w.model.commit(c.Ops[i:i+1], c.StoreIDs[i:])
		if expect(w.t, "operation's error", codeOf(res.Err), code); code == "" {
			w.same("result", res, results[0])
		}
	}
}

// same compares as text, in which nil and empty are alike.
func (w *world) same(what string, got, want any) {
	w.t.Helper()
	expect(w.t, what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
}

func (w *world) changeStore() {
	s := w.store()
	switch n := w.rand.IntN(20); {
	case n == 0:
		*s = Store{ID: s.ID + 4, Store: api.Store{Name: s.Name, Kind: s.Kind, TTL: s.TTL, History: s.History}, TTLEpoch: 1}
	case n < 4:
		s.History = pick(w, 0, api.Duration(time.Hour), api.Duration(time.Hour))
	case n < 9:
		s.TTL = 0
	default:
		if s.TTL == 0 || w.chance(20) { // The second is an off and on that the partition did not see.
			s.TTLEpoch++
		}
		s.TTL = api.Duration(w.duration())
	}
	w.publish()
}

func (w *world) publish() {
	w.rev.Number++
	expect(w.t, "error", w.log(Revise(w.rev))[0].Err, nil)
	w.model.revise(w.rev)
	maps.DeleteFunc(w.mirrors, func(id uint64, _ *mirror) bool { return w.model.stores[id] == nil || w.model.stores[id].History == 0 })
}

func (w *world) scan(store uint64, prefix []byte) (rows []Row) {
	q := Query{Kind: QueryScan, Store: store, Prefix: prefix, Limit: pick(w, 0, 0, 3, 40), MaxBytes: pick(w, 0, 0, 0, 1, 200), AtLeastOne: true}
	for {
		reply := w.leader.ask(q)
		expect(w.t, "error", reply.Err, nil)
		if rows = append(rows, reply.Rows...); !reply.More {
			return rows
		}
		q.From = reply.Next
	}
}

func (w *world) checkScan(store uint64) {
	prefix := pick(w, nil, nil, w.key())
	var entries []api.Entry
	for _, row := range w.scan(store, prefix) {
		entries = append(entries, row.Entry)
		// Nothing expires late: a tick is asked for by the deadline.
		if due := w.leader.NextDue(); row.Expires != 0 && (due == 0 || due >= row.Expires+tickGrain) {
			w.t.Fatalf("an entry expires at %d, and the next tick is due at %d", row.Expires, due)
		}
	}
	w.same("scan", entries, w.model.stores[store].scan(string(prefix)))
}

func (w *world) checkPages() {
	s := w.store()
	op := api.Op{Kind: api.OpGet, Key: w.key()}
	if s.Kind == api.KindList || s.Kind == api.KindMap {
		op.Reverse, op.Limit = w.chance(50), pick(w, 1, 2, 50)
	}
	want, _, _ := w.model.commit([]api.Op{op}, []uint64{s.ID})
	var all api.Result
	for first := true; first || op.Cursor != ""; first = false {
		res := w.leader.ask(Query{Kind: QueryBatch, Ops: []api.Op{op}, StoreIDs: []uint64{s.ID}}).Results[0]
		res.Items, res.Fields = append(all.Items, res.Items...), append(all.Fields, res.Fields...)
		all, op.Cursor = res, res.Cursor
	}
	w.same("pages", all, want[0])
}

// checkSwept ticks until nothing is due. Then the disk must hold only what is alive, and watchers must know it.
func (w *world) checkSwept() {
	for w.log(Tick()); !alive(earliest(w.leader.txn.due, w.leader.NextDue()), w.model.clock); {
		w.log(Tick())
	}
	w.model.version = w.leader.Version()
	for _, def := range w.rev.Stores {
		s := w.model.stores[def.ID]
		want := len(s.scan(""))
		if s.Kind == api.KindList || s.Kind == api.KindMap {
			want += len(s.keys)
		}
		expect(w.t, "records on disk in "+s.Name, w.leader.inSection(s.ID, sectionData), want)
		w.checkScan(s.ID)
		if s.History > 0 {
			w.checkMirror(s)
		}
	}
}

// mirror is a watcher's copy of a store.
type mirror struct {
	after Seq
	rows  map[[2]string]string
}

func mirrorRow(rows map[[2]string]string, row *Row) {
	rows[[2]string{string(row.Key), string(row.Sub)}] = fmt.Sprintf("%q %d", row.Value, row.Count)
}

func (w *world) checkMirror(s *modelStore) {
	now := &mirror{after: EndOf(w.leader.Version()), rows: map[[2]string]string{}}
	for _, row := range w.scan(s.ID, nil) {
		mirrorRow(now.rows, &row)
	}
	m := w.mirrors[s.ID]
	if w.mirrors[s.ID] = now; m == nil {
		return
	}
	for more := true; more; {
		reply := w.leader.ask(Query{Kind: QueryChanges, Store: s.ID, After: m.after, Limit: pick(w, 0, 2)})
		expect(w.t, "error", reply.Err, nil)
		for _, c := range reply.Changes {
			expect(w.t, "order of events", c.Seq.Compare(m.after), 1)
			m.after = c.Seq
			if c.Type == api.EventPut {
				mirrorRow(m.rows, &c.Row)
				continue
			}
			before := len(m.rows)
			maps.DeleteFunc(m.rows, func(at [2]string, _ string) bool {
				return at[0] == string(c.Key) && (c.Whole || at[1] == string(c.Sub))
			})
			if len(m.rows) == before {
				w.t.Fatalf("an event removes what is not there: %+v", c)
			}
		}
		m.after, more = reply.Through, reply.More
	}
	if s.Kind == api.KindList { // Items that "keep" drops have no events.
		maps.DeleteFunc(m.rows, func(at [2]string, _ string) bool { return now.rows[at] == "" })
	}
	w.same("the watcher's copy", m, now)
}

func (w *world) compareReplicas() {
	for entries := range slices.Chunk(w.backlog, 1+w.rand.IntN(20)) {
		must(w.follower.Follow(entries, []byte("the mark is not hashed")))
		if n := w.rand.IntN(20); n == 0 {
			w.follower = w.follower.copied(nil)
		} else if n < 6 {
			w.follower.reopen()
		}
	}
	w.backlog = nil
	if w.chance(15) {
		birth := &Rebirth{Time: pick(w, 0, w.model.clock)}
		w.leader, w.follower = w.leader.copied(birth), w.follower.copied(birth)
		w.model.version = max(w.model.version, uint64(birth.Time)) + 1
		for id, m := range w.mirrors {
			expect(w.t, "old cursor", codeOf(w.leader.ask(Query{Kind: QueryChanges, Store: id, After: m.after}).Err), api.CodeHistoryGone)
		}
		clear(w.mirrors)
	}
	expect(w.t, "follower's hash", w.follower.hash(), w.leader.hash())
}
