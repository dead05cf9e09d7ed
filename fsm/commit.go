package fsm

import (
	"bytes"
	"slices"

	"github.com/statenode/statenode/api"
)

// run applies one command.
func (t *txn) run(c *Command) Reply {
	switch c.Kind {
	case CommandRevise:
		return t.revise(c)
	case CommandDeliver:
		return t.deliver(c)
	case CommandAck:
		return t.ack(c)
	case CommandPause:
		t.pausedUntil = t.clock + c.For
		return Reply{Pending: t.links.pending()}
	case CommandTick:
		t.tick()
		return Reply{}
	default:
	}
	if t.isBehind(c.Revision, c.StoreIDs) {
		return t.behind(c.Revision)
	}
	if c.IdempotencyKey != "" {
		return t.runOnce(c)
	}
	return t.runRequest(c)
}

// runRequest applies one of the commands that come from users.
func (t *txn) runRequest(c *Command) Reply {
	switch c.Kind {
	case CommandCommit:
		if c.Receiver != "" {
			return t.commitReceived(c)
		}
		if err := t.admitAll(c); err != nil {
			return Reply{Err: err}
		}
		return t.commit(c)
	case CommandBatch:
		return t.runBatch(c, nil)
	case CommandDeletePrefix:
		return t.deletePrefix(c)
	case CommandRegister:
		return t.register(c)
	case CommandUnregister:
		return t.unregister(c)
	default:
		return refuse(api.CodeInvalid, "the command is malformed, or from a newer version of statenode")
	}
}

// away reports whether operation i of a commit is for another partition.
func (t *txn) away(c *Command, i int) bool { return c.Targets != nil && c.Targets[i] != t.partition }

// admitAll finds what is wrong with a commit whatever its stores hold.
func (t *txn) admitAll(c *Command) *api.Error {
	for i := range c.Ops {
		op := &c.Ops[i]
		if err := admit(t.revision.byID[c.StoreIDs[i]], op); err != nil {
			return err.At(i)
		}
		if t.away(c, i) && (op.HasIfVersion || !op.Kind.Writes()) {
			return api.Errorf(api.CodeCrossPartition, `get, check and "if_version" work only on the receiver's home, partition %d, `+
				"and this key is on partition %d", t.partition, c.Targets[i]).At(i)
		}
	}
	return nil
}

// commit applies all or none of the operations that are for this partition, which admitAll has passed.
func (t *txn) commit(c *Command) Reply {
	writes, lastFallible := c.Receiver != "", 0
	for i := range c.Ops {
		op := &c.Ops[i]
		writes = writes || op.Kind.Writes()
		if (op.HasIfVersion || op.Kind == api.OpGet || c.mayOverflow(i)) && !t.away(c, i) {
			lastFallible = i
		}
	}
	before := t.header
	if writes {
		t.newVersion()
	}
	results, left := t.newResults(len(c.Ops)), newAllowance(c.MaxBytes)
	for i := range c.Ops {
		op, s := &c.Ops[i], t.stores[c.StoreIDs[i]]
		t.undoing = i < lastFallible
		if t.away(c, i) {
			results[i] = blankResult(s.policy, op)
		} else if err := t.runOp(s, op, &results[i], &left); err != nil {
			t.rollBack(&before)
			return Reply{Err: err.At(i)}
		}
	}
	t.settle()
	return Reply{Results: results}
}

// mayOverflow is true of an add, unless it sets a counter by following that counter's delete.
func (c *Command) mayOverflow(i int) bool {
	if c.Ops[i].Kind != api.OpAdd {
		return false
	}
	followsDelete := i > 0 && c.Ops[i-1].Kind == api.OpDelete &&
		c.StoreIDs[i-1] == c.StoreIDs[i] && bytes.Equal(c.Ops[i-1].Key, c.Ops[i].Key)
	return !followsDelete
}

func (t *txn) runOp(s *store, op *api.Op, res *api.Result, left *allowance) *api.Error {
	if op.Kind.Writes() {
		return t.write(s, op, res, failOnOverflow)
	}
	return t.read(s.policy, op, res, left)
}

// index returns the position of a batch's operation i in the user's request.
func (c *Command) index(i int) int {
	if c.Indexes == nil {
		return i
	}
	return c.Indexes[i]
}

// runBatch applies each operation by itself, but for those that an earlier try applied.
func (t *txn) runBatch(c *Command, earlier *memo) Reply {
	results, left := t.newResults(len(c.Ops)), newAllowance(c.MaxBytes)
	for i := range c.Ops {
		if earlier != nil {
			if at, done := slices.BinarySearch(earlier.indexes, c.index(i)); done {
				results[i] = earlier.reply.Results[at]
				continue
			}
		}
		op, s, version := &c.Ops[i], t.stores[c.StoreIDs[i]], t.version
		var p *policy
		if s != nil {
			p = s.policy
		}
		err := admit(p, op)
		if err == nil {
			if op.Kind.Writes() {
				t.newVersion()
			}
			err = t.runOp(s, op, &results[i], &left)
		}
		if err != nil {
			t.version, results[i] = version, failedResult(p, op, err)
		}
	}
	t.settle()
	return Reply{Results: results}
}

// receipt returns what must be kept of a command's reply to answer a repeat.
func receipt(reply *Reply) Reply {
	kept := Reply{Duplicate: reply.Duplicate, Receivers: reply.Receivers, Results: slices.Clone(reply.Results)}
	for i, res := range kept.Results {
		if res.Op == api.OpGet {
			kept.Results[i] = api.Result{Op: res.Op, Kind: res.Kind}
		}
	}
	for _, part := range reply.Parts {
		kept.Parts = append(kept.Parts, Part{PartID: part.PartID, Home: part.Home})
	}
	return kept
}

// repeat answers a command again from its receipt. Gets read again; one that fails now does so alone, since an error
// for the whole would say that nothing was applied.
func (t *txn) repeat(c *Command, reply Reply) Reply {
	if len(reply.Results) != len(c.Ops) {
		return otherRequest()
	}
	left := newAllowance(c.MaxBytes)
	for i, op := range c.Ops {
		if op.Kind != api.OpGet {
			continue
		}
		op.HasIfVersion = false
		p := t.revision.byID[c.StoreIDs[i]]
		err := admit(p, &op)
		if err == nil {
			err = t.read(p, &op, &reply.Results[i], &left)
		}
		if err != nil {
			reply.Results[i] = failedResult(p, &op, err)
		}
	}
	return reply
}
