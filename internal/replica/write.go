package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// maxEntryBytes bounds a log entry of more than one command.
	maxEntryBytes = 1 << 20
	// maxQueuedBytes bounds the writes that wait on one node, each counted with writeOverhead.
	maxQueuedBytes = 256 << 20
	writeOverhead  = 1 << 10
	// maxTickWait bounds a sleep until something is due, since the clock may step.
	maxTickWait = 250 * time.Millisecond
)

// Write is an encoded command on its way to the log.
type Write struct {
	Command []byte
	// Frees is fsm.Command.Frees.
	Frees bool
	// Done is called once, and must not block. Its errors are those of consensus.Group.Propose.
	Done func(*fsm.Reply, error)

	// taken is set by the queue before it logs the write, or by a caller who gives up before that.
	taken atomic.Bool
}

func (w *Write) size() int64 { return int64(len(w.Command)) + writeOverhead }

// Abandon gives up a write that was submitted. It returns consensus.ErrNotLeader if that was still queued, and will never
// be applied, and otherwise consensus.ErrUnknown. Done may yet be called in that case.
func (w *Write) Abandon() error {
	if w.taken.Swap(true) {
		return consensus.ErrUnknown
	}
	return consensus.ErrNotLeader
}

// queue holds the writes that arrive while a proposal is in flight. They share the next log entry.
type queue struct {
	wake chan struct{}

	mu     sync.Mutex
	writes []*Write
	closed bool
}

// Submit queues a write, as the leader. If it returns an error, nothing was queued and Done is not called.
func (r *Replica) Submit(w *Write) error {
	q := r.queue.Load()
	if q == nil {
		return consensus.ErrNotLeader
	}
	if !w.Frees && r.disksFull() {
		return api.Errorf(api.CodeDiskFull, "most disks of partition %d are nearly full; delete data or add space", r.partition)
	}
	if r.host.cfg.Room() != nil {
		if r.disksFull() {
			return api.Errorf(api.CodeDiskFull, "the leader of partition %d has used up its disk's reserve; add space", r.partition)
		}
		return consensus.ErrNotLeader // it is about to hand over
	}
	queued := &r.host.queuedBytes
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return consensus.ErrNotLeader
	}
	if queued.Add(w.size()) > maxQueuedBytes {
		queued.Add(-w.size())
		return api.Errorf(api.CodeOverloaded, "too many writes are waiting at the leader of partition %d; slow down", r.partition)
	}
	q.writes = append(q.writes, w)
	notify.Poke(q.wake)
	return nil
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

// Write applies a command, as the leader. If ctx ends first the error is consensus.ErrUnknown, or ErrNotLeader if the
// command was still queued.
func (r *Replica) Write(ctx context.Context, c *fsm.Command) (fsm.Reply, error) {
	return r.WriteEncoded(ctx, c.Append(nil), c.Frees())
}

// WriteEncoded is Write for a command that is encoded, and that the caller will not change.
func (r *Replica) WriteEncoded(ctx context.Context, command []byte, frees bool) (fsm.Reply, error) {
	type answer struct {
		reply *fsm.Reply
		err   error
	}
	done := make(chan answer, 1)
	w := &Write{Command: command, Frees: frees, Done: func(reply *fsm.Reply, err error) { done <- answer{reply, err} }}
	if err := r.Submit(w); err != nil {
		return fsm.Reply{}, err
	}
	select {
	case a := <-done:
		if a.err != nil {
			return fsm.Reply{}, a.err
		}
		return *a.reply, nil
	case <-ctx.Done():
		return fsm.Reply{}, w.Abandon()
	}
}

// take removes up to limit bytes of writes, but at least one, leaving out those whose callers have gone.
func (r *Replica) take(q *queue, writes []*Write, limit int64) []*Write {
	q.mu.Lock()
	defer q.mu.Unlock()
	var n int
	var size int64
	for ; n < len(q.writes) && (len(writes) == 0 || size+q.writes[n].size() <= limit); n++ {
		w := q.writes[n]
		if size += w.size(); !w.taken.Swap(true) {
			writes = append(writes, w)
		}
	}
	q.writes = slices.Delete(q.writes, 0, n)
	r.host.queuedBytes.Add(-size)
	return writes
}

func (r *Replica) leadWhenElected() {
	for last := context.Context(nil); r.ctx.Err() == nil; {
		changed := r.group.Changed()
		if leadership := r.group.Leadership(); leadership != nil && leadership != last {
			last = leadership
			r.lead(leadership)
			continue
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
		}
	}
}

// lead serves one leadership.
func (r *Replica) lead(ctx context.Context) {
	q := &queue{wake: make(chan struct{}, 1)}
	r.queue.Store(q)
	r.serving.Broadcast()
	// The last proposal's fate may be learnt long after the leadership, and the queue must not wait for it.
	r.wg.Go(func() { r.propose(ctx, q) })
	for _, duty := range r.host.duties {
		r.wg.Go(func() { duty(ctx, r) })
	}
	<-ctx.Done()
	r.queue.Store(nil)
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	for _, w := range r.take(q, nil, maxQueuedBytes) {
		w.Done(nil, consensus.ErrNotLeader)
	}
}

// Serving returns a channel that is closed when the replica next starts to take writes.
func (r *Replica) Serving() <-chan struct{} { return r.serving.Wait() }

// propose logs the queue's writes, one entry at a time, and a tick whenever something is due.
func (r *Replica) propose(ctx context.Context, q *queue) {
	tick := fsm.Tick().Append(nil)
	timer := time.NewTimer(maxTickWait)
	defer timer.Stop()
	var writes []*Write
	var commands [][]byte
	for ctx.Err() == nil {
		clear(writes)
		clear(commands)
		writes, commands = r.take(q, writes[:0], maxEntryBytes), commands[:0]
		now, due, size := r.host.cfg.Now(), int64(0), 64+consensus.TicketBytes
		_ = r.use(func(d *data) { due = d.machine.NextDue() }) // fails only once the group is closed
		for _, w := range writes {
			commands, size = append(commands, w.Command), size+len(w.Command)+4
		}
		if due != 0 && due <= now {
			commands = append(commands, tick)
		}
		if len(commands) == 0 {
			if due != 0 {
				timer.Reset(min(time.Duration(due-now)*time.Microsecond, maxTickWait))
			}
			select {
			case <-q.wake:
			case <-timer.C:
			case <-ctx.Done():
			}
			continue
		}
		r.proposing.Add(1)
		result, err := r.group.Propose(r.ctx, fsm.AppendEntry(make([]byte, 0, size), now, commands))
		r.proposing.Add(-1)
		replies, _ := result.([]fsm.Reply)
		for i, w := range writes {
			if err != nil {
				w.Done(nil, err)
			} else {
				w.Done(&replies[i], nil)
			}
		}
	}
}
