package replica

import (
	"context"
	"slices"
	"sync"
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

// queue logs the writes of one leadership, one entry at a time. Those that arrive meanwhile share the next.
//
// A writer that finds it idle proposes by itself, and the apply hands out the replies, since waking the queue's goroutine
// for both would cost more than the rest of the work here. That goroutine proposes what has gathered, and the ticks.
type queue struct {
	r *Replica
	// ctx ends with the leadership.
	ctx  context.Context
	wake chan struct{}
	// end is q.settle, bound once.
	end func(result any, err error)

	mu      sync.Mutex
	waiting []*Write
	closed  bool
	// busy says that an entry is on its way, with the writes in logged.
	busy   bool
	logged []*Write
	// alarm is when the goroutine expects something to be due, or 0.
	alarm int64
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
	q := &queue{r: r, ctx: ctx, wake: make(chan struct{}, 1)}
	q.end = q.settle
	r.queue.Store(q)
	r.serving.Broadcast()
	for _, duty := range r.host.duties {
		r.wg.Go(func() { duty(ctx, r) })
	}
	q.run()
	r.queue.Store(nil)
	q.mu.Lock()
	q.closed = true
	refused := q.take(nil, maxQueuedBytes)
	q.mu.Unlock()
	for _, w := range refused {
		w.Done(nil, consensus.ErrNotLeader)
	}
}

// Serving returns a channel that is closed when the replica next starts to take writes.
func (r *Replica) Serving() <-chan struct{} { return r.serving.Wait() }

func (q *queue) run() {
	timer := time.NewTimer(maxTickWait)
	defer timer.Stop()
	for q.ctx.Err() == nil {
		q.propose()
		q.mu.Lock()
		if q.alarm = 0; !q.busy {
			q.alarm = q.r.nextDue()
		}
		if q.alarm != 0 {
			timer.Reset(min(time.Duration(q.alarm-q.r.host.cfg.Now())*time.Microsecond, maxTickWait))
		}
		q.mu.Unlock()
		select {
		case <-q.wake:
		case <-timer.C:
		case <-q.ctx.Done():
		}
	}
}

func (r *Replica) nextDue() (due int64) {
	_ = r.use(func(d *data) { due = d.machine.NextDue() }) // fails only once the group is closed
	return due
}

// add queues a write, which waits for the next call of propose.
func (q *queue) add(w *Write) error {
	queued := &q.r.host.queuedBytes
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return consensus.ErrNotLeader
	}
	if queued.Add(w.size()) > maxQueuedBytes {
		queued.Add(-w.size())
		return api.Errorf(api.CodeOverloaded, "too many writes are waiting at the leader of partition %d; slow down", q.r.partition)
	}
	q.waiting = append(q.waiting, w)
	return nil
}

// take moves up to limit bytes of writes, but at least one, leaving out those whose callers have gone. It needs q.mu.
func (q *queue) take(writes []*Write, limit int64) []*Write {
	var n int
	var size int64
	for ; n < len(q.waiting) && (len(writes) == 0 || size+q.waiting[n].size() <= limit); n++ {
		w := q.waiting[n]
		if size += w.size(); !w.taken.Swap(true) {
			writes = append(writes, w)
		}
	}
	q.waiting = slices.Delete(q.waiting, 0, n)
	q.r.host.queuedBytes.Add(-size)
	return writes
}

// propose logs the writes that wait, and a tick if something is due, unless an entry is on its way.
func (q *queue) propose() {
	r := q.r
	q.mu.Lock()
	if q.busy || q.closed {
		q.mu.Unlock()
		return
	}
	q.logged = q.take(q.logged, maxEntryBytes)
	now, due, writes := r.host.cfg.Now(), r.nextDue(), q.logged
	tick := due != 0 && due <= now
	q.busy = tick || len(writes) > 0
	q.mu.Unlock()
	if !tick && len(writes) == 0 {
		return
	}

	commands, size := make([][]byte, 0, 16), 32+consensus.TicketBytes
	for _, w := range writes {
		commands, size = append(commands, w.Command), size+len(w.Command)+4
	}
	if tick {
		commands = append(commands, fsm.Tick().Append(nil))
	}
	r.proposing.Add(1)
	r.group.Offer(q.ctx, fsm.AppendEntry(make([]byte, 0, size), now, commands), q.end)
}

// settle answers the writes of the entry that was on its way. That may be long after the leadership has ended.
func (q *queue) settle(result any, err error) {
	q.r.proposing.Add(-1)
	replies, _ := result.([]fsm.Reply)
	for i, w := range q.logged {
		if err != nil {
			w.Done(nil, err)
		} else {
			w.Done(&replies[i], nil)
		}
	}
	clear(q.logged)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.logged, q.busy = q.logged[:0], false
	if due := q.r.nextDue(); len(q.waiting) > 0 || due != 0 && (q.alarm == 0 || due < q.alarm) {
		notify.Poke(q.wake)
	}
}
