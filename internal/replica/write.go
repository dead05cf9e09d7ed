package replica

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/notify"
)

// Write is an encoded command on its way to the log.
type Write struct {
	// To is the replica that should lead. If it is nil, the write fails with consensus.ErrNotLeader.
	To      *Replica
	Command []byte
	// Frees is fsm.Command.Frees.
	Frees bool
	// Done is called once, and must not block. An *api.Error is a refusal; others are as from consensus.Group.Propose.
	Done func(*fsm.Reply, error)

	// taken is set by the queue before it logs the write, or by a caller who gives up before that.
	taken atomic.Bool
}

func (w *Write) size() int64 { return int64(len(w.Command)) + writeOverhead }

// abandon gives up a write that was queued. It returns consensus.ErrNotLeader if that will never be applied, and otherwise
// consensus.ErrUnknown. Done may yet be called in that case.
func (w *Write) abandon() error {
	if w.taken.Swap(true) {
		return consensus.ErrUnknown
	}
	return consensus.ErrNotLeader
}

// Submit starts a write, and never waits.
func (w *Write) Submit() {
	if q := w.enqueue(); q != nil {
		notify.Poke(q.wake)
	}
}

// enqueue returns the queue in which the write now waits, or nil if it has been refused.
func (w *Write) enqueue() *queue {
	q, err := w.To.queueFor(w)
	if err == nil {
		err = q.add(w)
	}
	if err != nil {
		w.Done(nil, err)
		return nil
	}
	return q
}

func (r *Replica) queueFor(w *Write) (*queue, error) {
	if r == nil {
		return nil, consensus.ErrNotLeader
	}
	q := r.queue.Load()
	switch {
	case q == nil:
		return nil, consensus.ErrNotLeader
	case !w.Frees && r.disksFull():
		return nil, api.Errorf(api.CodeDiskFull, "most disks of partition %d are nearly full; delete data or add space", r.partition)
	case r.host.cfg.Room() == nil:
		return q, nil
	case r.disksFull():
		return nil, api.Errorf(api.CodeDiskFull, "the leader of partition %d has used up its disk's reserve; add space", r.partition)
	}
	return nil, consensus.ErrNotLeader // it is about to hand over
}

func (r *Replica) disksFull() bool {
	low := r.host.cfg.LowDisks()
	if len(low) == 0 {
		return false
	}
	voters, roomy := 0, 0
	for _, m := range r.group.Members() {
		if m.Voter {
			if voters++; !slices.Contains(low, m.ID.Node) {
				roomy++
			}
		}
	}
	return roomy <= voters/2
}

// WriteAll runs writes side by side. It sets their Done, and in its place calls ended once for each, on the caller's
// goroutine. If ctx ends first the error is consensus.ErrUnknown, or ErrNotLeader for a write that was still queued.
func WriteAll(ctx context.Context, writes []Write, ended func(i int, reply *fsm.Reply, err error)) {
	type outcome struct {
		i     int
		reply *fsm.Reply
		err   error
	}
	outcomes := make(chan outcome, len(writes))
	for i := range writes {
		w := &writes[i]
		w.Done = func(reply *fsm.Reply, err error) { outcomes <- outcome{i, reply, err} }
		if ctx.Err() != nil {
			break
		}
		switch q := w.enqueue(); {
		case q == nil:
		case w.To.group.Admits():
			q.propose()
		default:
			notify.Poke(q.wake) // or a handover would hold up the other writes
		}
	}
	answered := make([]bool, len(writes))
	for open := len(writes); open > 0 && (ctx.Err() == nil || len(outcomes) > 0); {
		select {
		case o := <-outcomes:
			answered[o.i] = true
			open--
			ended(o.i, o.reply, o.err)
		case <-ctx.Done():
		}
	}
	for i := range writes {
		if !answered[i] {
			ended(i, nil, writes[i].abandon())
		}
	}
}

// Write is WriteAll for one encoded command, which the caller will not change.
func (r *Replica) Write(ctx context.Context, command []byte, frees bool) (reply fsm.Reply, err error) {
	WriteAll(ctx, []Write{{To: r, Command: command, Frees: frees}}, func(_ int, got *fsm.Reply, failure error) {
		if err = failure; err == nil {
			reply = *got
		}
	})
	return reply, err
}
