package client

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// laneWidth is how many requests a lane has in flight before calls start to gather. Once batches reach crowd calls
	// they go one at a time: a request costs as much as dozens of keys, so halving the batches loses more than overlap wins.
	laneWidth = 2
	crowd     = 4
	// maxGather ends a batch's wait for its turn, so that slow requests do not hold up the calls behind them.
	maxGather = 20 * time.Millisecond
	// maxLinger bounds the wait for a batch's callers to take their results, in case they keep the processors busy.
	maxLinger = time.Millisecond

	maxSharedOps     = 1024
	maxSharedBytes   = 1 << 20
	maxSharedOpBytes = 64 << 10
)

// errSendAlone says that an operation was not applied, perhaps only because of the others in its batch.
var errSendAlone = errors.New("send alone")

// lane gathers the calls of one class for one node. A call that finds room goes at once, on its caller's goroutine. The
// others join the open batch, which goes when a request ends. Calls cost no goroutine, channel or timer of their own.
type lane struct {
	mu       sync.Mutex
	inFlight int
	open     *sharedBatch
	// lastSize is the size of the last batch, and a guess at that of the next.
	lastSize int
}

type sharedBatch struct {
	request request
	timer   *time.Timer
	// ops is the lane's until the batch is sealed, and then nil. An operation whose caller has left has no Kind.
	ops   []Op
	bytes int
	// withdrawn lists, once the batch is sealed, the places of the operations that were left out.
	withdrawn []int
	sent      int

	// done is closed once results or err is set.
	done    chan struct{}
	results []Result
	err     error
	// callers counts those who have yet to leave with their outcomes. The last pokes left.
	callers atomic.Int32
	left    chan struct{}
}

// class is a kind of call with lanes of its own. Reads have theirs, as they need not wait for a disk.
type class int

const (
	reads class = iota
	staleReads
	writes
	classes
)

func (r *request) class() class {
	switch {
	case r.write:
		return writes
	case r.stale:
		return staleReads
	}
	return reads
}

// do makes one attempt at op.
func (l *lane) do(ctx context.Context, c *core, n *node, r *request, op *Op) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	l.mu.Lock()
	if l.open == nil && l.hasRoom() {
		l.inFlight++
		l.mu.Unlock()
		res, err := c.sendOne(ctx, n, *r, *op)
		l.start(c, n, l.finish())
		return res, err
	}
	if l.open == nil {
		l.begin(c, n, r)
	}
	b, place := l.open, len(l.open.ops)
	b.ops = append(b.ops, *op)
	b.bytes += op.Size()
	b.callers.Add(1)
	defer b.leave()
	var full *sharedBatch
	if len(b.ops) >= maxSharedOps || b.bytes >= maxSharedBytes {
		full = l.seal()
	}
	l.mu.Unlock()
	l.start(c, n, full)

	select {
	case <-b.done:
		return b.result(place)
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == b {
		b.ops[place] = Op{}
	} else if r.write {
		return Result{}, unknown(ctx.Err())
	}
	return Result{}, ctx.Err()
}

// hasRoom reports whether another request may start. It needs l.mu.
func (l *lane) hasRoom() bool { return l.inFlight == 0 || l.inFlight < laneWidth && l.lastSize < crowd }

// begin opens a batch. It needs l.mu.
func (l *lane) begin(c *core, n *node, r *request) {
	b := &sharedBatch{request: *r, ops: make([]Op, 0, l.lastSize+l.lastSize/4+1), done: make(chan struct{}), left: make(chan struct{}, 1)}
	b.timer = time.AfterFunc(c.gather, func() {
		var late *sharedBatch
		l.mu.Lock()
		if l.open == b {
			late = l.seal()
		}
		l.mu.Unlock()
		l.start(c, n, late)
	})
	l.open = b
}

// seal takes the open batch for sending. It encodes it under l.mu, since a caller who leaves may reuse its slices.
func (l *lane) seal() *sharedBatch {
	b := l.open
	b.timer.Stop()
	l.open, l.lastSize = nil, len(b.ops)
	l.inFlight++
	for place := range b.ops {
		if b.ops[place].Kind == 0 {
			b.withdrawn = append(b.withdrawn, place)
		}
	}
	if len(b.withdrawn) > 0 {
		b.ops = slices.DeleteFunc(b.ops, func(op Op) bool { return op.Kind == 0 })
	}
	b.request.body, b.sent, b.ops = encode(&api.Request{Ops: b.ops}), len(b.ops), nil
	return b
}

// finish ends a request, and returns the batch that takes its place, if there is one.
func (l *lane) finish() *sharedBatch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight--; l.open == nil {
		l.lastSize /= 2
		return nil
	}
	if !l.hasRoom() {
		return nil
	}
	return l.seal()
}

// start sends b, which may be nil, and then each batch that has gathered meanwhile. It runs under the client's context,
// so that no caller's leaving affects the others.
func (l *lane) start(c *core, n *node, b *sharedBatch) {
	if b == nil {
		return
	}
	c.spawn(func() {
		for b := b; b != nil; b = l.finish() {
			b.send(c, n)
		}
	})
}

// send returns when the lane's next batch should go.
func (b *sharedBatch) send(c *core, n *node) {
	if b.sent == 0 {
		close(b.done)
		return
	}
	convoy, began := &c.convoys[b.request.class()], time.Now()
	var own *trip
	if b.sent >= minConvoy {
		own = convoy.depart()
	}
	reply, err := c.sendOps(c.ctx, n, &b.request, b.sent)
	b.results, b.err = reply.Results, err
	close(b.done)
	took := time.Since(began)
	if b.sent >= crowd {
		b.linger()
	}
	if own != nil {
		convoy.arrive(own, min(2*took, c.gather))
	}
}

func (b *sharedBatch) leave() {
	if b.callers.Add(-1) == 0 {
		notify.Poke(b.left)
	}
}

// linger lets the callers run, so that those who come straight back catch the next batch.
func (b *sharedBatch) linger() {
	select {
	case <-b.left:
	case <-time.After(maxLinger):
	}
}

// result returns the outcome for the operation that joined the batch at place.
func (b *sharedBatch) result(place int) (Result, error) {
	if b.err != nil {
		if code := api.CodeOf(b.err); b.sent > 1 && code != "" && !refused(code) && !undecided(code) {
			return Result{}, errSendAlone
		}
		return Result{}, b.err
	}
	before, _ := slices.BinarySearch(b.withdrawn, place)
	res := b.results[place-before]
	if b.sent == 1 {
		return single(res)
	}
	if res.Err != nil && res.Err.Code == api.CodeTooLarge {
		return Result{}, errSendAlone // The reply had no room left for it.
	}
	res.Value = bytes.Clone(res.Value) // A value that is kept must not keep the whole reply.
	return single(res)
}
