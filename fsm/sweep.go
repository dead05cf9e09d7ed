package fsm

import (
	"bytes"
	"math"

	"github.com/statenode/statenode/internal/wire"
)

const (
	second = 1_000_000
	// tickGrain rounds the times of ticks up, so that a steady trickle of expiries takes few log entries.
	tickGrain = second / 10
)

// cost is the work of handling a stored value, in units of a small one.
func cost(value []byte) int { return 1 + len(value)>>12 }

// earliest returns the least of two times, where 0 is never.
func earliest(a, b int64) int64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// sweepDue returns a time, or 0 for never, before which the store holds nothing dead.
func (s *store) sweepDue() int64 {
	var due int64
	if len(s.passFrom) > 0 {
		return longAgo
	}
	if s.unindexed != 0 {
		due = s.deadline(s.unindexed)
	}
	if len(s.ageFrom) > 0 {
		due = earliest(due, s.deadline(indexTime(s.ageFrom)))
	}
	if len(s.deadlineFrom) > 0 {
		due = earliest(due, indexTime(s.deadlineFrom))
	}
	return due
}

// sweptTo returns a time before which no record that is left has a deadline of its own.
func (s *store) sweptTo() int64 {
	if len(s.deadlineFrom) == 0 {
		return math.MaxInt64
	}
	return indexTime(s.deadlineFrom)
}

func (s *store) due() int64 { return earliest(s.sweepDue(), s.historyDue()) }

func (t *txn) findDue() {
	t.due = 0
	for _, p := range t.revision.policies {
		t.due = earliest(t.due, t.stores[p.ID].due())
	}
}

func (t *txn) nextDue() int64 {
	return (earliest(t.due, t.memosDue()) + tickGrain - 1) / tickGrain * tickGrain
}

// tick shares a bounded amount of work among the stores that have some, so that one's backlog does not hold up the rest.
func (t *txn) tick() {
	var due []*store
	for _, p := range t.revision.policies {
		if s := t.stores[p.ID]; !alive(s.due(), t.clock) {
			due = append(due, s)
		}
	}
	t.quiet = true
	left := t.limits.sweepWork
	for i := 0; i < len(due) && left > 0; i++ {
		s := due[i]
		if !alive(s.historyDue(), t.clock) {
			t.trimHistory(s)
		}
		share := max(left/(len(due)-i), 1)
		t.startPass(s)
		rest := t.sweepIndex(s, sectionDeadline, t.clock, share)
		rest = t.sweepIndex(s, sectionAge, s.horizon(t.clock), rest)
		rest = t.sweepUnindexed(s, rest)
		left -= max(share-rest, 1)
		t.progressed(s)
	}
	t.quiet = false
	t.findDue()
}

// sweepIndex handles the records that an index has up to a time, within so much work, and returns what is left of that.
func (t *txn) sweepIndex(s *store, section byte, upTo int64, work int) int {
	from := s.indexFrom(section)
	if len(*from) == 0 || indexTime(*from) > upTo || work <= 0 {
		return work
	}
	lower := *from
	*from = nil
	t.walk(lower, sectionEnd(s.ID, section), forward, func(index, _ []byte) bool {
		if len(index) < indexLen {
			t.damaged("index key", wire.ErrMalformed)
			return false
		}
		if work <= 0 || indexTime(index) > upTo {
			t.indexed(s, bytes.Clone(index))
			return false
		}
		key := append(sectionKey(s.ID, sectionData, len(index)), index[indexLen:]...)
		raw := t.get(key)
		work -= cost(raw)
		if at := t.slotOf(s.policy, nil, key, raw); bytes.Equal(at.index(s.ID, key), index) {
			t.reap(s, key, raw)
		} else {
			t.batch.Delete(index)
		}
		return true
	})
	return work
}

// startPass starts a pass over the store if the records that were written before TTL was switched on have died.
func (t *txn) startPass(s *store) {
	if s.unindexed != 0 && s.unindexed <= s.horizon(t.clock) {
		s.unindexed, s.passFrom = 0, sectionKey(s.ID, sectionData, 0)
		t.progressed(s)
	}
}

// sweepUnindexed is sweepIndex for the pass.
func (t *txn) sweepUnindexed(s *store, work int) int {
	if len(s.passFrom) == 0 || work <= 0 {
		return work
	}
	lower := s.passFrom
	s.passFrom = nil
	t.walk(lower, sectionEnd(s.ID, sectionData), forward, func(key, raw []byte) bool {
		if work <= 0 {
			s.passFrom = bytes.Clone(key)
			return false
		}
		work -= cost(raw)
		if s.isHead(key) {
			return true
		}
		if at := t.slotOf(s.policy, nil, key, raw); !at.aged && at.own == 0 {
			t.reap(s, key, raw)
		}
		return true
	})
	return work
}

// reap removes a stored record if it is dead, and otherwise files it under the time from which its TTL now counts.
func (t *txn) reap(s *store, key, raw []byte) {
	if !s.collection() {
		if at := t.slotOf(s.policy, nil, key, raw); !at.live {
			t.remove(s, nil, &at)
		}
		return
	}
	h := t.findHead(headKey(key))
	if h.count == 0 {
		t.damaged("list or map", wire.ErrMalformed)
		return
	}
	at := t.slotOf(s.policy, &h, key, raw)
	if !at.live {
		t.removeElement(s, &h, &at)
		t.saveHead(&h)
	} else if h.touched > at.written {
		rec := at.record
		rec.written, rec.value = h.touched, bytes.Clone(rec.value) // raw may be an iterator's
		t.replace(s, &at, rec)
	}
}
