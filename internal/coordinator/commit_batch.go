package coordinator

import (
	"context"
	"hash/maphash"

	"github.com/statenode/statenode/api"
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
