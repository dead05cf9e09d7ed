package fsm

import (
	"bytes"
	"math"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/wire"
)

// onOverflow says what an add does at the end of the 64-bit range.
type onOverflow bool

const failOnOverflow, saturate onOverflow = false, true

// blind reports whether op can be written with no read: nothing depends on what it replaces.
func (s *store) blind(op *api.Op) bool {
	return (op.Kind == api.OpPut || op.Kind == api.OpDelete) && !op.HasIfVersion && op.TTL == 0 && op.Expires == 0 &&
		!s.collection() && s.TTL == 0 && s.History == 0 && len(s.deadlineFrom) == 0
}

// write runs a writing operation that admit has passed, under the current version. If it fails it has written nothing.
func (t *txn) write(s *store, op *api.Op, res *api.Result, overflow onOverflow) *api.Error {
	res.Op, res.Kind = op.Kind, s.Kind
	switch {
	case s.collection():
		return t.writeCollection(s, op, res)
	case s.blind(op) && !t.undoing:
		t.writeBlind(s, op, res)
		return nil
	}
	at := t.find(s.policy, nil, s.dataKey(op.Key))
	if err := checkVersion(op, at.liveVersion()); err != nil {
		return err
	}
	rec := record{version: t.version, written: t.clock, own: lifetimeOf(op), value: op.Value}
	switch op.Kind {
	case api.OpDelete:
		t.remove(s, nil, &at)
		return nil
	case api.OpTouch:
		if at.live {
			res.Found, res.Version = true, at.version
			rec = at.record
			rec.written = t.clock
			t.replace(s, &at, rec)
		}
		return nil
	case api.OpAdd:
		var count int64
		if at.live {
			count = at.count()
		}
		if res.Count, res.Saturated = saturatingAdd(count, op.By); res.Saturated && overflow == failOnOverflow {
			return api.Errorf(api.CodeOverflow, "adding %d would take the count past the 64-bit range; delete the key to start again", op.By)
		}
		rec.value = wire.AppendInt(nil, res.Count)
	default:
	}
	t.put(s, nil, &at, rec)
	res.Version = t.version
	return nil
}

func (t *txn) writeBlind(s *store, op *api.Op, res *api.Result) {
	t.key = append(appendSection(t.key[:0], s.ID, sectionData), op.Key...)
	if op.Kind == api.OpDelete {
		t.batch.Delete(t.key)
		return
	}
	rec := record{version: t.version, written: t.clock}
	t.scratch = rec.appendPrefix(t.scratch[:0])
	t.batch.Share(t.key, t.scratch, op.Value)
	res.Version = t.version
}

func saturatingAdd(a, b int64) (sum int64, saturated bool) {
	switch {
	case b > 0 && a > math.MaxInt64-b:
		return math.MaxInt64, true
	case b < 0 && a < math.MinInt64-b:
		return math.MinInt64, true
	}
	return a + b, false
}

// put writes a new record into a slot, with its events. h is nil unless it is an element.
func (t *txn) put(s *store, h *head, at *slot, rec record) {
	if at.raw != nil && !at.live {
		t.emitAbout(s, api.EventExpire, h, at)
	}
	t.replace(s, at, rec)
	t.emitAbout(s, api.EventPut, h, &slot{key: at.key, record: rec, expires: s.expires(&rec, h)})
}

// replace stores rec, whose value it keeps, in a slot and moves its index key.
func (t *txn) replace(s *store, at *slot, rec record) {
	rec.aged = rec.own == 0 && s.TTL > 0
	t.scratch = rec.appendPrefix(t.scratch[:0])
	t.set(at.key, at.raw, t.scratch, rec.value)
	old, index := at.index(s.ID, at.key), rec.index(s.ID, at.key)
	if bytes.Equal(old, index) {
		return
	}
	if old != nil {
		t.delete(old, []byte{})
	}
	if index != nil {
		t.set(index, nil, nil, nil)
		t.indexed(s, index)
	}
}

// indexed makes sure that sweeps will come to an index key, which it keeps.
func (t *txn) indexed(s *store, index []byte) {
	if from := s.indexFrom(index[sectionLen-1]); len(*from) == 0 || bytes.Compare(index, *from) < 0 {
		*from = index
		t.progressed(s)
	}
}

func (s *store) indexFrom(section byte) *[]byte {
	if section == sectionAge {
		return &s.ageFrom
	}
	return &s.deadlineFrom
}

// remove deletes the record in a slot, if there is one, with its event. h is nil unless it is an element.
func (t *txn) remove(s *store, h *head, at *slot) {
	if at.raw != nil {
		t.emitAbout(s, at.removal(), h, at)
		t.erase(s, at)
	}
}

// removal returns the event for removing the slot's record.
func (s *slot) removal() api.EventType {
	if s.live {
		return api.EventDelete
	}
	return api.EventExpire
}

// erase deletes the record in a slot and its index key.
func (t *txn) erase(s *store, at *slot) {
	t.delete(at.key, at.raw)
	if index := at.index(s.ID, at.key); index != nil {
		t.delete(index, []byte{})
	}
}
