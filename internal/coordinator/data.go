package coordinator

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/catalog"
	"github.com/statenode/statenode/internal/notify"
)

// resendDelay spaces the tries of something that has to wait for another node.
const resendDelay = 10 * time.Millisecond

// DataCatalog is what Data needs of *catalog.Catalog.
type DataCatalog interface {
	State() *catalog.State
	Changed() <-chan struct{}
	Sync(ctx context.Context) (*catalog.State, error)
	Do(ctx context.Context, c catalog.Command) (catalog.Outcome, error)
}

// DataRouter is what Data needs of *loadbalancer.Router.
type DataRouter interface {
	Write(ctx context.Context, partition int, c *fsm.Command) (fsm.Reply, error)
	Read(ctx context.Context, partition int, q *fsm.Query, stale bool) (fsm.Reply, error)
	ReadHere(ctx context.Context, partitions []int, queries []fsm.Query) []fsm.Reply
	WriteHere(ctx context.Context, partitions []int, commands []fsm.Command, ended func(i int, reply *fsm.Reply, err error))
	Await(ctx context.Context, partition int, after uint64) (uint64, error)
}

// DataConfig holds what Data is built on.
type DataConfig struct {
	Catalog DataCatalog
	Router  DataRouter
	// OpenSnapshot serves Options.Snapshot. It is nil on a node that has no snapshots.
	OpenSnapshot func(ctx context.Context, id string) (Source, error)
	Logger       *slog.Logger
	// AfterHomeCommit, for tests, runs when a receiver's commit is in its home and no part of it has been sent.
	AfterHomeCommit func(ctx context.Context, receiver string)
	// Reached, for tests, is called when parts have been applied and their home has not yet heard of it.
	Reached func(ctx context.Context, point string)
}

// Data serves stores, keys, receivers and watches. Requests must have passed api's validation.
//
// Its owner runs LeadCatalog and LeadPartition for as long as the node leads the catalog or a partition.
type Data struct {
	cfg       DataConfig
	revisions lazyMap[int, ratchet]
	lanes     lazyMap[laneID, lane]
	feeds     feeds
}

// NewData returns a Data, which must be closed.
func NewData(cfg DataConfig) *Data {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return &Data{cfg: cfg}
}

// Close ends the watches and waits for the goroutines that feed them.
func (d *Data) Close() { d.feeds.close() }

// read queries a partition, first bringing it to the query's revision if need be. A refusal is returned as the error.
func (d *Data) read(ctx context.Context, partition int, q *fsm.Query, stale bool) (fsm.Reply, error) {
	for {
		reply, err := d.cfg.Router.Read(ctx, partition, q, stale)
		switch {
		case err != nil || !reply.Behind:
			return refusalOf(reply, err)
		case stale:
			stale = false
		default:
			if err := d.revise(ctx, partition, q.Revision); err != nil {
				return fsm.Reply{}, err
			}
		}
	}
}

// write applies a command, waiting out a revision on its way or a pause. A refusal is returned as the error.
func (d *Data) write(ctx context.Context, partition int, c *fsm.Command) (fsm.Reply, error) {
	// Once a try may have reached the log, no later refusal shows that nothing was applied.
	var doubt error
	for {
		reply, err := refusalOf(d.cfg.Router.Write(ctx, partition, c))
		switch {
		case err == nil:
			if doubt != nil {
				doubtFailures(c, reply.Results, doubt)
			}
			return reply, nil
		case reply.Behind:
			if err = d.revise(ctx, partition, c.Revision); err == nil {
				continue
			}
		case reply.Paused:
			if notify.Sleep(ctx, resendDelay) {
				continue
			}
		case c.IdempotencyKey != "" && api.CodeOf(err) == api.CodeOutcomeUnknown:
			if doubt = err; notify.Sleep(ctx, resendDelay) {
				continue
			}
		}
		if doubt != nil {
			err = doubt
		}
		return fsm.Reply{}, err
	}
}

// doubtFailures replaces the failures of a resent batch's writes, which the earlier try may yet apply.
func doubtFailures(c *fsm.Command, results []api.Result, doubt error) {
	for i := range results {
		if results[i].Err != nil && c.Ops[i].Kind.Writes() {
			results[i].Err = publicError(doubt)
		}
	}
}

func refusalOf(reply fsm.Reply, err error) (fsm.Reply, error) {
	if err == nil && reply.Err != nil {
		return reply, reply.Err
	}
	return reply, err
}

// fanOut runs f(0) to f(n-1) at once and returns their errors. One does not cancel another, since a cancelled write
// has an unknown outcome.
func fanOut(n int, f func(i int) error) []error {
	errs := make([]error, n)
	if n == 0 {
		return errs
	}
	var wg sync.WaitGroup
	for i := 1; i < n; i++ {
		wg.Go(func() { errs[i] = f(i) })
	}
	errs[0] = f(0)
	wg.Wait()
	return errs
}

// ratchet is a number that a partition is known to have reached, and that one request at a time works to raise.
type ratchet struct {
	changed notify.Signal
	busy    atomic.Bool
	// reached is written only by the holder of busy.
	reached atomic.Uint64
}

// raise returns once the number is at goal, calling step whenever no other request is in its own. step returns how far
// it knows the partition to be, even if it fails. raise fails only when ctx ends, with step's last error if it has one.
func (r *ratchet) raise(ctx context.Context, goal uint64, step func(from uint64) (uint64, error)) (err error) {
	for {
		var turn bool
		ended := r.changed.Until(ctx, func() bool {
			turn = r.reached.Load() < goal && r.busy.CompareAndSwap(false, true)
			return turn || r.reached.Load() >= goal
		})
		if !turn {
			if ended == nil {
				return nil
			}
			return cmp.Or(err, ended)
		}
		reached := r.reached.Load()
		if from := reached; from < goal {
			reached, err = step(from)
			r.reached.Store(max(from, reached))
		}
		r.busy.Store(false)
		r.changed.Broadcast()
		if reached < goal && err != nil && !notify.Sleep(ctx, resendDelay) {
			return err
		}
	}
}

// lazyMap holds a V for each key that has been asked for. Its keys are made of partitions, which bounds it.
type lazyMap[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*V
}

func (m *lazyMap[K, V]) get(key K) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.values[key]
	if v == nil {
		if m.values == nil {
			m.values = make(map[K]*V)
		}
		v = new(V)
		m.values[key] = v
	}
	return v
}
