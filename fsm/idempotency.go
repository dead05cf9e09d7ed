package fsm

import (
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/wire"
)

// memoLife is how long an idempotency key is remembered. Keys are filed by periods of this length, so a look-up tries
// two periods, and one range delete forgets a whole period with no index and no sweep.
const memoLife = 600 * second

// memoHash names a memo.
type memoHash [16]byte

// recall returns what was stored under a hash within memoLife, or nil.
func (r *reader) recall(hash memoHash) []byte {
	var raw []byte
	if r.memoBytes > 0 {
		raw = r.get(memoKey(r.memoPeriod, hash[:]))
	}
	if raw == nil && r.oldMemoBytes > 0 {
		raw = r.get(memoKey(r.memoPeriod-1, hash[:]))
	}
	if in := wire.NewReader(raw); raw != nil && r.clock-in.Int() <= memoLife {
		return in.Rest()
	}
	return nil
}

func (t *txn) remember(hash memoHash, value []byte) {
	key, stamped := memoKey(t.memoPeriod, hash[:]), append(wire.AppendInt(nil, t.clock), value...)
	t.batch.Set(key, stamped)
	t.memoBytes += int64(len(key) + len(stamped))
}

// forget moves to the clock's period and drops those that are over.
func (t *txn) forget() {
	period := t.clock / memoLife
	if period == t.memoPeriod {
		return
	}
	stored, kept := t.memoBytes+t.oldMemoBytes, int64(0)
	if period == t.memoPeriod+1 {
		kept = t.memoBytes
	}
	if stored > kept {
		t.batch.DeleteRange([]byte{tagMemo}, memoKey(period-1, nil))
	}
	t.memoPeriod, t.memoBytes, t.oldMemoBytes = period, 0, kept
}

func (h *header) memosDue() int64 {
	switch {
	case h.oldMemoBytes > 0:
		return (h.memoPeriod + 1) * memoLife
	case h.memoBytes > 0:
		return (h.memoPeriod + 2) * memoLife
	}
	return 0
}

// hashKey hashes a command's idempotency key. What receivers did is forgotten at a Rebase, which fences them all.
func (h *header) hashKey(c *Command) memoHash {
	var born uint64
	if c.Receiver != "" {
		born = h.born
	}
	sum := sha256.Sum256(append(wire.AppendUint([]byte{'k'}, born), c.IdempotencyKey...))
	return memoHash(sum[:])
}

// memo is what has been done under one idempotency key.
type memo struct {
	fingerprint [16]byte
	// done says that a command other than a batch was applied, and reply is then its receipt.
	done bool
	// indexes has the ascending positions of a batch's applied writes, and reply.Results their results.
	indexes []int
	reply   Reply
}

func (m *memo) append(b []byte) []byte {
	b = wire.AppendBool(append(b, m.fingerprint[:]...), m.done)
	return m.reply.Append(appendList(b, m.indexes, appendInt))
}

func decodeMemo(raw []byte) (m memo, err error) {
	in := wire.NewReader(raw)
	copy(m.fingerprint[:], in.Fixed(len(m.fingerprint)))
	m.done, m.indexes = in.Bool(), readList(&in, readInt)
	if m.reply, err = DecodeReply(in.Rest()); err != nil || len(m.indexes) > len(m.reply.Results) {
		return memo{}, wire.ErrMalformed
	}
	return m, nil
}

// addBatch adds the writes that a try of a batch applied, and reports whether any is new.
func (m *memo) addBatch(c *Command, results []api.Result) bool {
	known := len(m.indexes)
	if known == 0 {
		m.indexes, m.reply.Results = make([]int, 0, len(results)), make([]api.Result, 0, len(results))
	}
	for i, res := range results {
		if _, old := slices.BinarySearch(m.indexes[:known], c.index(i)); !old && res.Err == nil && res.Op.Writes() {
			m.indexes, m.reply.Results = append(m.indexes, c.index(i)), append(m.reply.Results, res)
		}
	}
	if !slices.IsSorted(m.indexes) {
		byIndex := make(map[int]api.Result, len(m.indexes))
		for i, index := range m.indexes {
			byIndex[index] = m.reply.Results[i]
		}
		m.indexes = slices.Sorted(maps.Keys(byIndex))
		for i, index := range m.indexes {
			m.reply.Results[i] = byIndex[index]
		}
	}
	return len(m.indexes) > known
}

func otherRequest() Reply {
	return refuse(api.CodeConflict, "this Idempotency-Key was used for another request in the last 10 minutes; use a new one")
}

// runOnce is runRequest under an idempotency key.
func (t *txn) runOnce(c *Command) Reply {
	hash := t.hashKey(c)
	m := memo{fingerprint: c.Fingerprint}
	raw := t.recall(hash)
	if raw != nil {
		var err error
		m, err = decodeMemo(raw)
		t.damaged("idempotency key", err)
	}
	var reply Reply
	changed := raw == nil
	switch {
	case raw == nil && t.memoBytes+t.oldMemoBytes >= t.limits.memoBytes:
		return refuse(api.CodeOverloaded, "the partition has no room for more idempotency keys until older ones lapse; "+
			"try again later, or send fewer and larger requests")
	case m.fingerprint != c.Fingerprint, m.done && c.Kind == CommandBatch:
		return otherRequest()
	case m.done:
		if reply = t.repeat(c, m.reply); c.Receiver != "" {
			reply.Pending = t.links.pending()
		}
		return reply
	case c.Kind == CommandBatch:
		reply = t.runBatch(c, &m)
		changed = m.addBatch(c, reply.Results) || changed
	default:
		if reply = t.runRequest(c); reply.Behind || reply.Paused {
			return reply
		}
		if reply.Err == nil {
			m, changed = memo{fingerprint: c.Fingerprint, done: true, reply: receipt(&reply)}, true
		}
	}
	if changed {
		t.scratch = m.append(t.scratch[:0])
		t.remember(hash, t.scratch)
	}
	return reply
}
