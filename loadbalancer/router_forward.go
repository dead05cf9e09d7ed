package loadbalancer

import (
	"context"
	"errors"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/replica"
	"github.com/statenode/statenode/internal/transport"
	"github.com/statenode/statenode/internal/wire"
)

// A forwarded write is its partition (a byte), whether it frees space, and the command. A forwarded read is a
// readHeader and the query. The answer to either is true and an fsm.Reply, or false and the node that may lead instead.

const (
	writeHeaderBytes = 2
	// maxForwardedReads bounds the reads and waits that a node serves for others at once.
	maxForwardedReads = 16 << 10
	// maxForwardedWait ends a wait whose caller may have gone. One that has not asks again.
	maxForwardedWait = 2 * time.Second
)

func appendWriteHeader(b []byte, partition int, frees bool) []byte {
	return wire.AppendBool(append(b, byte(partition)), frees)
}

type readHeader struct {
	partition int
	witness   consensus.Witness
	// await asks for no query, but to wait until the version is past after.
	await bool
	after uint64
}

func (h readHeader) append(b []byte) []byte {
	b = wire.AppendUint(wire.AppendUint(append(b, byte(h.partition)), uint64(h.witness.Replica.Node)), h.witness.Replica.Serial)
	return wire.AppendUint(wire.AppendBool(wire.AppendUint(b, h.witness.Term), h.await), h.after)
}

func readReadHeader(r *wire.Reader) readHeader {
	return readHeader{
		partition: int(r.Byte()),
		witness:   consensus.Witness{Replica: ident.Replica{Node: ident.Node(r.Uint()), Serial: r.Uint()}, Term: r.Uint()},
		await:     r.Bool(), after: r.Uint(),
	}
}

func (r *Router) forward(ctx context.Context, node ident.Node, partition int, m transport.Method, body []byte) (fsm.Reply, error) {
	answer, err := r.cfg.Transport.Call(ctx, node, m, body)
	switch {
	case errors.Is(err, transport.ErrOverloaded):
		return fsm.Reply{}, api.Errorf(api.CodeOverloaded, "too much is waiting to be sent to the leader of partition %d; slow down", partition)
	case errors.Is(err, transport.ErrNotSent):
		return fsm.Reply{}, consensus.ErrNotLeader
	case err != nil:
		return fsm.Reply{}, err
	}
	in := wire.NewReader(answer)
	if in.Bool() {
		return fsm.DecodeReply(in.Rest())
	}
	leader := in.Uint()
	if err := in.Done(); err != nil {
		return fsm.Reply{}, err
	}
	r.hints[partition].Store(leader)
	return fsm.Reply{}, consensus.ErrNotLeader
}

func (r *Router) forwardWrite(ctx context.Context, node ident.Node, partition int, body []byte) (fsm.Reply, error) {
	return r.forward(ctx, node, partition, transport.MethodForward, body)
}

// forwardRead turns a lost reply into another try.
func (r *Router) forwardRead(ctx context.Context, node ident.Node, partition int, body []byte) (fsm.Reply, error) {
	reply, err := r.forward(ctx, node, partition, transport.MethodForwardRead, body)
	if err != nil && api.CodeOf(err) == "" {
		err = consensus.ErrNotLeader
	}
	return reply, err
}

func answerForwarded(req *transport.Request, local *replica.Replica, reply *fsm.Reply, err error) {
	switch {
	case err == nil:
		req.Reply(reply.Append(wire.AppendBool(make([]byte, 0, 64), true)), nil)
	case errors.Is(err, consensus.ErrNotLeader):
		var leader ident.Node
		if local != nil {
			leader = local.Group().Leader().Node
		}
		req.Reply(wire.AppendUint(wire.AppendBool(nil, false), uint64(leader)), nil)
	default:
		req.Reply(nil, err)
	}
}

func (r *Router) serveWrite(req *transport.Request) {
	in := wire.NewReader(req.Body)
	local := r.cfg.Host.Get(int(in.Byte()))
	w := &replica.Write{To: local, Frees: in.Bool(), Command: in.Rest()}
	w.Done = func(reply *fsm.Reply, err error) { answerForwarded(req, local, reply, err) }
	if err := in.Err(); err != nil {
		w.Done(nil, err)
	} else {
		w.Submit()
	}
}

func (r *Router) serveRead(req *transport.Request) {
	in := wire.NewReader(req.Body)
	head, query := readReadHeader(&in), in.Rest()
	local := r.cfg.Host.Get(head.partition)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case in.Err() != nil:
		req.Reply(nil, in.Err())
	case local == nil || r.ctx.Err() != nil:
		answerForwarded(req, local, nil, consensus.ErrNotLeader)
	case r.serving >= maxForwardedReads:
		req.Reply(nil, api.Errorf(api.CodeOverloaded, "too many reads are waiting at the leader of partition %d; slow down", head.partition))
	default:
		r.serving++
		r.wg.Go(func() {
			reply, err := r.readFor(local, head, query)
			answerForwarded(req, local, &reply, err)
			r.mu.Lock()
			r.serving--
			r.mu.Unlock()
		})
	}
}

func (r *Router) readFor(local *replica.Replica, head readHeader, query []byte) (fsm.Reply, error) {
	if head.await {
		ctx, cancel := context.WithTimeout(r.ctx, maxForwardedWait)
		defer cancel()
		version, err := local.Await(ctx, head.after)
		return fsm.Reply{Version: version}, err
	}
	q, err := fsm.DecodeQuery(query)
	if err != nil {
		return fsm.Reply{}, err
	}
	// It needs no deadline: a leader that cannot confirm soon steps down.
	return local.BeginRead(r.ctx, head.witness).Finish(r.ctx, &q)
}
