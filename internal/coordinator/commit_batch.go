package coordinator

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
)

// maxSerialReads is the most operations that a batch reads on one goroutine.
const maxSerialReads = 256

// Batch applies operations that succeed or fail one by one, on all their partitions at once. Those on one key run in
// order. It fails as a whole only if every partition turned its share away for the same reason.
func (d *Data) Batch(ctx context.Context, req *api.Request, opts Options) (api.Reply, error) {
	if req.Receiver != "" {
		return api.Reply{}, api.Errorf(api.CodeInvalid, `a batch takes no "receiver"; send the request to /v1/commit`)
	}
	v, err := d.openView(ctx, &opts, req.Writes())
	if err != nil {
		return api.Reply{}, err
	}
	b := batchRun{view: v, opts: opts, ops: req.Ops, results: make([]api.Result, len(req.Ops))}
	all := make([]int, len(req.Ops))
	for i := range all {
		all[i] = i
	}
	if err := b.run(ctx, all); err != nil && api.CodeOf(err) != api.CodeStoreNotFound {
		return api.Reply{}, err
	}
	if missing := b.failedWith(api.CodeStoreNotFound, all); len(missing) > 0 {
		if newer, err := b.view.refresh(ctx); err != nil {
			b.fail(missing, err)
		} else if newer {
			_ = b.run(ctx, missing) // each failure is in its result
		}
	}
	b.fitReply(ctx)
	return api.Reply{Results: b.results}, nil
}

// batchRun is one batch on its way.
type batchRun struct {
	view    storeView
	opts    Options
	ops     []api.Op
	results []api.Result
	// rationed holds the shares that were given only part of the reply limit.
	rationed []*batchShare
}

// batchShare is the operations of a batch that go to one partition. indexes has their places in the request.
type batchShare struct {
	partition    int
	ops          []api.Op
	stores       []uint64
	indexes      []int
	gets, writes bool
	maxBytes     int
	answered     bool // by readHere
}

// run sends the operations at indexes and stores their results. It returns the error, if any, that all share.
func (b *batchRun) run(ctx context.Context, indexes []int) error {
	shares, placed := b.split(indexes)
	b.ration(shares)
	if placed <= maxSerialReads && b.readHere(ctx, shares) {
		return nil
	}
	errs := b.sendAll(ctx, shares)
	if len(errs) == 0 || placed < len(indexes) {
		return nil
	}
	for _, err := range errs {
		if err == nil || api.CodeOf(err) != api.CodeOf(errs[0]) {
			return nil
		}
	}
	return errs[0]
}

// split groups operations by partition, keeping their order, and fails those whose store is unknown.
func (b *batchRun) split(indexes []int) (shares []batchShare, placed int) {
	type place struct {
		store     uint64
		partition int
	}
	places, counts := make([]place, len(indexes)), make([]int, b.view.partitions())
	locator := opLocator{view: b.view}
	touched := 0
	for n, i := range indexes {
		store, partition, refusal := locator.locate(&b.ops[i])
		if refusal != nil {
			b.fail(indexes[n:n+1], refusal)
			places[n].partition = -1
			continue
		}
		places[n] = place{store, partition}
		if counts[partition]++; counts[partition] == 1 {
			touched++
		}
		placed++
	}

	// The shares are cut from three slices, so that a batch allocates no more for many partitions than for one.
	ops, stores, at := make([]api.Op, placed), make([]uint64, placed), make([]int, placed)
	shares = make([]batchShare, 0, touched)
	shareOf := counts
	for partition, n := range counts {
		if n > 0 {
			shareOf[partition] = len(shares)
			shares = append(shares, batchShare{partition: partition, ops: ops[:0:n], stores: stores[:0:n], indexes: at[:0:n]})
			ops, stores, at = ops[n:], stores[n:], at[n:]
		}
	}
	for n, i := range indexes {
		if p := places[n]; p.partition >= 0 {
			s, op := &shares[shareOf[p.partition]], &b.ops[i]
			s.ops, s.stores, s.indexes = append(s.ops, *op), append(s.stores, p.store), append(s.indexes, i)
			s.gets, s.writes = s.gets || op.Kind == api.OpGet, s.writes || op.Kind.Writes()
		}
	}
	return shares, placed
}

// ration divides the reply limit among the shares that read, so that they cannot each bring back a full reply. A get
// that does not fit its ration is read again by fitReply.
func (b *batchRun) ration(shares []batchShare) {
	readers := 0
	for i := range shares {
		if shares[i].gets {
			readers++
		}
	}
	for i := range shares {
		if s := &shares[i]; readers > 1 && s.gets && !s.overwritesAGet() {
			s.maxBytes = api.MaxMessageBytes / readers
			b.rationed = append(b.rationed, s)
		}
	}
}

// overwritesAGet reports whether a write may follow a get of the same key, which then cannot be read again.
func (s *batchShare) overwritesAGet() bool {
	if !s.writes {
		return false
	}
	seed, read := maphash.MakeSeed(), make(map[uint64]bool)
	for i := range s.ops {
		switch op := &s.ops[i]; {
		case op.Kind == api.OpGet:
			read[maphash.Bytes(seed, op.Key)] = true
		case op.Kind.Writes() && read[maphash.Bytes(seed, op.Key)]:
			return true
		}
	}
	return false
}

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

// fitReply holds the results to the reply limit, and spends what is left of it on the gets that rationing refused.
func (b *batchRun) fitReply(ctx context.Context) {
	room := api.MaxMessageBytes
	take := func(i int) {
		if size := resultBytes(&b.results[i]); size <= room {
			room -= size
		} else {
			b.fail([]int{i}, api.Errorf(api.CodeTooLarge,
				"the reply would pass its limit of %d bytes; read this key in another request", api.MaxMessageBytes))
		}
	}
	for i := range b.results {
		take(i)
	}
	for _, s := range b.rationed {
		again := batchShare{partition: s.partition, maxBytes: max(room, 1)}
		for n, i := range s.indexes {
			if err := b.results[i].Err; err != nil && err.Code == api.CodeTooLarge && s.ops[n].Kind == api.OpGet {
				again.ops, again.stores = append(again.ops, s.ops[n]), append(again.stores, s.stores[n])
				again.indexes = append(again.indexes, i)
			}
		}
		if len(again.ops) > 0 && b.send(ctx, &again) == nil {
			for _, i := range again.indexes {
				take(i)
			}
		}
	}
}

func resultBytes(r *api.Result) int {
	size := len(r.Value)
	for _, item := range r.Items {
		size += len(item)
	}
	for _, f := range r.Fields {
		size += len(f.Field) + len(f.Value)
	}
	return size
}

func (b *batchRun) fail(indexes []int, err error) {
	refusal := publicError(err)
	for _, i := range indexes {
		b.results[i] = api.Result{Op: b.ops[i].Kind, Err: refusal}
	}
}

func (b *batchRun) failedWith(code api.Code, indexes []int) (failed []int) {
	for _, i := range indexes {
		if err := b.results[i].Err; err != nil && err.Code == code {
			failed = append(failed, i)
		}
	}
	return failed
}
