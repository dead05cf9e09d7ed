package coordinator

import (
	"context"
	"slices"
	"sync"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
)

// readHere answers shares that only read and whose partitions this node leads, which is how the Go client sends them.
// It reports whether it answered all.
func (b *batchRun) readHere(ctx context.Context, shares []batchShare) bool {
	if b.view.snapshot != nil || b.view.stale || slices.ContainsFunc(shares, func(s batchShare) bool { return s.writes }) {
		return false
	}
	partitions, queries := make([]int, len(shares)), make([]fsm.Query, len(shares))
	for i := range shares {
		partitions[i], queries[i] = shares[i].partition, shares[i].query()
		queries[i].Revision = b.view.revision()
	}
	replies := b.view.data.cfg.Router.ReadHere(ctx, partitions, queries)
	for i := range replies {
		if shares[i].answered = replies[i].Results != nil; shares[i].answered {
			b.store(&shares[i], replies[i].Results)
		}
	}
	return !slices.ContainsFunc(shares, func(s batchShare) bool { return !s.answered })
}

func (s *batchShare) query() fsm.Query {
	return fsm.Query{Kind: fsm.QueryBatch, Ops: s.ops, StoreIDs: s.stores, MaxBytes: s.maxBytes}
}

func (b *batchRun) store(s *batchShare, results []api.Result) {
	for n, i := range s.indexes {
		b.results[i] = results[n]
	}
}

func (b *batchRun) command(s *batchShare) fsm.Command {
	c := fsm.Command{
		Kind: fsm.CommandBatch, Revision: b.view.revision(), Ops: s.ops, StoreIDs: s.stores, MaxBytes: s.maxBytes,
		IdempotencyKey: b.opts.IdempotencyKey, Fingerprint: b.opts.Fingerprint,
	}
	if c.IdempotencyKey != "" {
		c.Indexes = s.indexes
	}
	return c
}

// sendAll sends the shares that are not yet answered, all at once, and returns an error for each share.
func (b *batchRun) sendAll(ctx context.Context, shares []batchShare) []error {
	// Under an idempotency key a write is sent again when its outcome is unknown, which only send does.
	if len(shares) < 2 || b.opts.IdempotencyKey != "" || slices.ContainsFunc(shares, func(s batchShare) bool { return !s.writes }) {
		return fanOut(len(shares), func(i int) error {
			if shares[i].answered {
				return nil
			}
			return b.send(ctx, &shares[i])
		})
	}
	partitions, commands, errs := make([]int, len(shares)), make([]fsm.Command, len(shares)), make([]error, len(shares))
	for i := range shares {
		partitions[i], commands[i] = shares[i].partition, b.command(&shares[i])
	}
	var elsewhere sync.WaitGroup
	b.view.data.cfg.Router.WriteHere(ctx, partitions, commands, func(i int, reply *fsm.Reply, err error) {
		switch s := &shares[i]; {
		case err != nil:
			errs[i] = err
			b.fail(s.indexes, err)
		case reply == nil || reply.Err != nil: // nothing was applied
			elsewhere.Go(func() { errs[i] = b.send(ctx, s) })
		default:
			b.store(s, reply.Results)
		}
	})
	elsewhere.Wait()
	return errs
}

func (b *batchRun) send(ctx context.Context, s *batchShare) (err error) {
	var reply fsm.Reply
	if s.writes {
		reply, err = b.view.data.write(ctx, s.partition, new(b.command(s)))
	} else {
		reply, err = b.view.read(ctx, s.partition, new(s.query()))
	}
	if err != nil {
		b.fail(s.indexes, err)
		return err
	}
	b.store(s, reply.Results)
	return nil
}
