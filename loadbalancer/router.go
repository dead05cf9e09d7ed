package loadbalancer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/catalog"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/replica"
	"github.com/statenode/statenode/internal/transport"
)

// The pauses between two searches for a leader.
const (
	minRoutePause = time.Millisecond
	maxRoutePause = 25 * time.Millisecond
)

// RouterConfig holds what a Router is built on.
type RouterConfig struct {
	Self      ident.Node
	Host      *replica.Host
	Transport *transport.Transport
	// State returns the catalog as this node knows it, or nil.
	State func() *catalog.State
}

// Router sends work to a partition's leader, wherever it is, and waits out elections and moves until the caller's
// context ends. Its errors are *api.Error. It never resends a write that may have been logged.
type Router struct {
	cfg RouterConfig
	// hints has the node that last answered for each partition, or that another named as its leader.
	hints      [replica.MaxPartitions]atomic.Uint64
	checkpoint func(context.Context, int, struct{}) (checkpoint, error)
	hash       func(context.Context, ident.Node, hashRequest) (string, error)

	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	wg      sync.WaitGroup
	serving int // forwarded reads
}

// NewRouter registers its handlers on the transport.
func NewRouter(cfg RouterConfig) *Router {
	r := &Router{cfg: cfg}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	cfg.Transport.Handle(transport.MethodForward, r.serveWrite)
	cfg.Transport.Handle(transport.MethodForwardRead, r.serveRead)
	r.checkpoint = OnLeader(r, "verify.checkpoint", takeCheckpoint)
	r.hash = transport.Register(cfg.Transport, "verify.hash", r.serveHash)
	return r
}

// Close ends the reads that other nodes passed here.
func (r *Router) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.wg.Wait()
}

// route tries the likeliest leader until an attempt fails with something other than consensus.ErrNotLeader. local is
// this node's replica, if it has one, and is the one to use if node is this node.
func (r *Router) route(ctx context.Context, partition int, attempt func(node ident.Node, local *replica.Replica) error) error {
	pause := minRoutePause
	for try := 0; ctx.Err() == nil; try++ {
		local := r.cfg.Host.Get(partition)
		if node := r.pick(partition, local, try); node != 0 {
			if err := attempt(node, local); !errors.Is(err, consensus.ErrNotLeader) {
				if err == nil && try > 0 {
					r.hints[partition].Store(uint64(node))
				}
				return err
			}
		}
		var changed, serving <-chan struct{}
		if local != nil {
			changed, serving = local.Group().Changed(), local.Serving()
		}
		select {
		case <-changed:
		case <-serving:
		case <-time.After(pause):
			pause = min(2*pause, maxRoutePause)
		case <-ctx.Done():
		}
	}
	return api.Errorf(api.CodeUnavailable, "partition %d had no leader that could answer in time; try again, and see /v1/cluster", partition)
}

// pick returns the node to try, or 0. It takes turns among the local replica's word, the hint and the partition's
// replicas, because any of them may be out of date.
func (r *Router) pick(partition int, local *replica.Replica, try int) ident.Node {
	usable := func(n ident.Node) bool {
		if n == r.cfg.Self {
			return local != nil
		}
		return n != 0 && !r.cfg.Transport.Down(n)
	}
	if local != nil && try%3 != 2 {
		if n := local.Group().Leader().Node; usable(n) {
			return n
		}
	}
	if n := ident.Node(r.hints[partition].Load()); n != r.cfg.Self && try%2 == 0 && usable(n) {
		return n
	}
	if state := r.cfg.State(); state != nil {
		replicas := state.ReplicasOf(partition)
		for i := range replicas {
			if n := replicas[(i+try/2)%len(replicas)].Node; n != r.cfg.Self && usable(n) {
				return n
			}
		}
	}
	return 0
}

// Write applies a command. A refusal by the partition itself is in the reply.
func (r *Router) Write(ctx context.Context, partition int, c *fsm.Command) (reply fsm.Reply, err error) {
	frees := c.Frees()
	body := c.Append(appendWriteHeader(make([]byte, 0, 512), partition, frees))
	err = r.route(ctx, partition, func(node ident.Node, local *replica.Replica) (err error) {
		if node == r.cfg.Self {
			reply, err = local.Write(ctx, body[writeHeaderBytes:], frees)
		} else {
			reply, err = r.forwardWrite(ctx, node, partition, body)
		}
		return err
	})
	if err != nil && api.CodeOf(err) == "" {
		err = unconfirmed(partition)
	}
	return reply, err
}

func unconfirmed(partition int) error {
	return api.Errorf(api.CodeOutcomeUnknown,
		"partition %d did not confirm the write, which may or may not be applied; read the key, or repeat with an Idempotency-Key", partition)
}

// Read answers a query linearizably or, if stale is set and this node has a replica, from that.
func (r *Router) Read(ctx context.Context, partition int, q *fsm.Query, stale bool) (reply fsm.Reply, err error) {
	if local := r.cfg.Host.Get(partition); stale && local != nil {
		if reply, err := local.ReadStale(q); err == nil {
			return reply, nil
		}
	}
	err = r.route(ctx, partition, func(node ident.Node, local *replica.Replica) (err error) {
		if node == r.cfg.Self {
			reply, err = local.Read(ctx, q)
			return err
		}
		head := readHeader{partition: partition}
		if local != nil {
			head.witness = local.Group().Witness()
		}
		reply, err = r.forwardRead(ctx, node, partition, q.Append(head.append(make([]byte, 0, 128))))
		return err
	})
	return reply, err
}

// Await returns the partition's version once its leader is past after.
func (r *Router) Await(ctx context.Context, partition int, after uint64) (version uint64, err error) {
	for err == nil && version <= after {
		err = r.route(ctx, partition, func(node ident.Node, local *replica.Replica) (err error) {
			if node == r.cfg.Self {
				version, err = local.Await(ctx, after)
				return err
			}
			reply, err := r.forwardRead(ctx, node, partition, readHeader{partition: partition, await: true, after: after}.append(nil))
			version = reply.Version
			return err
		})
	}
	return version, err
}

// OnLeader serves a named call on partitions' leaders and returns the function that makes it. The call is repeated when
// its reply is lost, so it must be idempotent.
func OnLeader[Req, Resp any](
	r *Router, name string, serve func(context.Context, *replica.Replica, Req) (Resp, error),
) func(ctx context.Context, partition int, req Req) (Resp, error) {
	type request struct {
		Partition int
		Body      Req
	}
	type response struct {
		// Body is nil if the node does not lead.
		Body *Resp
	}
	call := transport.Register(r.cfg.Transport, name, func(ctx context.Context, _ ident.Node, req request) (response, error) {
		local := r.leading(req.Partition)
		if local == nil {
			return response{}, nil
		}
		resp, err := serve(ctx, local, req.Body)
		if errors.Is(err, consensus.ErrNotLeader) || errors.Is(err, consensus.ErrUnknown) {
			return response{}, nil
		}
		return response{&resp}, err
	})
	return func(ctx context.Context, partition int, req Req) (resp Resp, err error) {
		err = r.route(ctx, partition, func(node ident.Node, _ *replica.Replica) error {
			got, err := call(ctx, node, request{partition, req})
			if _, remote := errors.AsType[*transport.RemoteError](err); remote || api.CodeOf(err) != "" {
				return err
			}
			if err != nil || got.Body == nil {
				return consensus.ErrNotLeader
			}
			resp = *got.Body
			return nil
		})
		return resp, err
	}
}
