package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/wire"
)

// partBody is what a Part's Body encodes.
type partBody struct {
	// revision is the home's at the commit.
	revision uint64
	receiver string
	// remember asks the target to keep the outcome for as long as an idempotency key.
	remember bool
	ops      []api.Op
	stores   []uint64
}

func (p *partBody) append(b []byte) []byte {
	b = wire.AppendBool(wire.AppendBytes(wire.AppendUint(b, p.revision), p.receiver), p.remember)
	return appendOps(b, p.ops, p.stores)
}

func decodePartBody(data []byte, buf *opBuffer) (partBody, error) {
	in := wire.NewReader(data)
	p := partBody{revision: in.Uint(), receiver: in.Text(), remember: in.Bool()}
	p.ops, p.stores = buf.read(&in)
	return p, in.Done()
}

// post puts what a commit writes to other partitions in the outbox.
func (t *txn) post(c *Command) (parts []Part) {
	body := partBody{revision: t.revision.number, receiver: c.Receiver, remember: c.IdempotencyKey != ""}
	for _, target := range slices.Compact(slices.Sorted(slices.Values(c.Targets))) {
		if target == t.partition {
			continue
		}
		body.ops, body.stores = body.ops[:0], body.stores[:0]
		for i := range c.Ops {
			if c.Targets[i] == target {
				body.ops, body.stores = append(body.ops, c.Ops[i]), append(body.stores, c.StoreIDs[i])
			}
		}
		l := t.link(target)
		l.sent++
		part := Part{PartID: PartID{Target: target, Number: l.sent}, Home: t.partition, Body: body.append(nil)}
		t.batch.Share(outboxKey(part.PartID), nil, part.Body)
		t.partBytes[part.PartID] = len(part.Body)
		t.outboxParts++
		t.outboxBytes += int64(len(part.Body))
		parts = append(parts, part)
	}
	return parts
}

func (r *reader) outbox(q *Query) Reply {
	var reply Reply
	if q.Part.Target < 0 || q.Part.Target >= maxPartitions {
		return refuse(api.CodeInvalid, "%d is not a partition", q.Part.Target)
	}
	page, l := newPage(q), r.loadLinks().of(q.Part.Target)
	page.atLeastOne = true
	after := PartID{Target: q.Part.Target, Number: max(q.Part.Number, l.acked)}
	r.walk(append(outboxKey(after), 0), append(outboxKey(PartID{after.Target, l.sent}), 0), forward, func(key, body []byte) bool {
		number := binary.BigEndian.Uint64(key[len(key)-8:])
		if reply.More = !page.add(len(body)); !reply.More {
			reply.Parts = append(reply.Parts, Part{PartID: PartID{after.Target, number}, Home: r.partition, Body: r.keep(body)})
		}
		return !reply.More
	})
	return reply
}

func (t *txn) ack(c *Command) Reply {
	for _, id := range c.Acks {
		if sent := t.links.of(id.Target).sent; id.Number > sent {
			return refuse(api.CodeInvalid, "part %d for partition %d is acknowledged, but only %d were sent", id.Number, id.Target, sent)
		}
	}
	for _, id := range c.Acks {
		acked := t.links.of(id.Target).acked
		if id.Number <= acked {
			continue
		}
		for number := acked + 1; number <= id.Number; number++ {
			t.dropPart(PartID{id.Target, number})
		}
		t.link(id.Target).acked = id.Number
	}
	return Reply{}
}

func (t *txn) dropPart(id PartID) {
	key := outboxKey(id)
	size, known := t.partBytes[id]
	if !known {
		size = len(t.get(key))
	}
	delete(t.partBytes, id)
	t.batch.Delete(key)
	t.outboxParts--
	t.outboxBytes -= int64(size)
}

func (t *txn) deliver(c *Command) Reply {
	var reply Reply
	bodies := make([]partBody, len(c.Parts))
	for i, part := range c.Parts {
		var err error
		if bodies[i], err = decodePartBody(part.Body, &t.ops); err != nil || part.Target != t.partition || part.Home != c.Parts[0].Home {
			return refuse(api.CodeInvalid, "part %d from partition %d is not whole, or not for this delivery", part.Number, part.Home)
		}
		reply.Applied = t.links.of(part.Home).applied
	}
	for i, part := range c.Parts {
		body := &bodies[i]
		switch {
		case part.Number <= reply.Applied:
			reply.Outcomes = append(reply.Outcomes, t.outcome(part.Home, body.receiver, part.Number))
		case part.Number > reply.Applied+1 && !c.SkipGaps:
			return reply
		case body.revision > t.revision.number:
			reply.Err, reply.Behind = t.behind(body.revision).Err, true
			return reply
		default:
			reply.Outcomes = append(reply.Outcomes, t.applyPart(&part, body))
			reply.Applied = part.Number
		}
	}
	return reply
}

// applyPart cannot fail: the home has judged the operations, so only one whose store has since been deleted is left out.
func (t *txn) applyPart(part *Part, body *partBody) Outcome {
	t.newVersion()
	outcome := Outcome{Number: part.Number, Results: t.newResults(len(body.ops))}
	for i := range body.ops {
		op, res, p := &body.ops[i], &outcome.Results[i], t.revision.byID[body.stores[i]]
		if *res = blankResult(p, op); admit(p, op) == nil && op.Kind.Writes() {
			res.Err = t.write(t.stores[p.ID], op, res, saturate)
		}
	}
	t.settle()
	t.link(part.Home).applied = part.Number
	t.scratch = appendOutcome(t.scratch[:0], &outcome)
	t.batch.Set(outcomeKey(part.Home, body.receiver), t.scratch)
	if body.remember {
		t.remember(t.hashPart(part.Home, part.Number), t.scratch)
	}
	return outcome
}

func (h *header) hashPart(home int, number uint64) memoHash {
	sum := sha256.Sum256(wire.AppendUint(wire.AppendUint([]byte{'p', byte(home)}, h.born), number))
	return memoHash(sum[:])
}

// outcome returns what is kept of an applied part.
func (r *reader) outcome(home int, receiver string, number uint64) Outcome {
	for _, raw := range [][]byte{r.get(outcomeKey(home, receiver)), r.recall(r.hashPart(home, number))} {
		if raw == nil {
			continue
		}
		var o Outcome
		in := wire.NewReader(raw)
		readOutcome(&in, &o)
		if r.damaged("outcome", in.Done()); o.Number == number {
			return o
		}
	}
	return Outcome{Number: number}
}

func (r *reader) queryOutcome(q *Query) Reply {
	if q.Home < 0 || q.Home >= maxPartitions {
		return refuse(api.CodeInvalid, "%d is not a partition", q.Home)
	}
	reply := Reply{Applied: r.loadLinks().of(q.Home).applied}
	if q.Part.Number <= reply.Applied {
		reply.Outcomes = []Outcome{r.outcome(q.Home, q.Receiver, q.Part.Number)}
	}
	return reply
}
