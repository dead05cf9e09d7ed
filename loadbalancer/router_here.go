package loadbalancer

import (
	"context"
	"errors"

	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/replica"
)

// The Go client sends a batch to the node that leads its partitions. These serve such a batch with no goroutine for each.

// leading returns this node's replica of a partition if it leads, and otherwise nil.
func (r *Router) leading(partition int) *replica.Replica {
	if local := r.cfg.Host.Get(partition); local != nil && local.Group().Leadership() != nil {
		return local
	}
	return nil
}

// ReadHere answers a query on each of several partitions, with one confirmation round and no goroutine. It returns nil
// unless this node leads them all, and an empty reply for a partition that fails or refuses. Read should then be asked.
func (r *Router) ReadHere(ctx context.Context, partitions []int, queries []fsm.Query) []fsm.Reply {
	leaders := make([]*replica.Replica, len(partitions))
	for i, partition := range partitions {
		if leaders[i] = r.leading(partition); leaders[i] == nil {
			return nil
		}
	}
	reads := make([]replica.PendingRead, len(partitions))
	for i, local := range leaders {
		reads[i] = local.BeginRead(ctx, consensus.Witness{})
	}
	replies := make([]fsm.Reply, len(reads))
	for i, read := range reads {
		if reply, err := read.Finish(ctx, &queries[i]); err == nil && reply.Err == nil {
			replies[i] = reply
		}
	}
	return replies
}

// WriteHere applies a command on each of several partitions, and calls ended once for each, on the caller's goroutine. That
// gets a reply or an error as from Write, or neither if nothing was applied and Write should be asked.
func (r *Router) WriteHere(ctx context.Context, partitions []int, commands []fsm.Command, ended func(i int, reply *fsm.Reply, err error)) {
	type outcome struct {
		i     int
		reply *fsm.Reply
		err   error
	}
	writes, outcomes, open := make([]*replica.Write, len(commands)), make(chan outcome, len(commands)), 0
	for i, partition := range partitions {
		if local := r.leading(partition); local != nil && ctx.Err() == nil {
			w := &replica.Write{
				Command: commands[i].Append(make([]byte, 0, 64)), Frees: commands[i].Frees(),
				Done: func(reply *fsm.Reply, err error) { outcomes <- outcome{i, reply, err} },
			}
			if local.Submit(w) == nil {
				writes[i] = w
				open++
				continue
			}
		}
		ended(i, nil, nil)
	}
	end := func(o outcome) {
		if writes[o.i] = nil; o.err == nil || errors.Is(o.err, consensus.ErrNotLeader) {
			ended(o.i, o.reply, nil)
		} else {
			ended(o.i, nil, unconfirmed(partitions[o.i]))
		}
	}
	for open > 0 && (ctx.Err() == nil || len(outcomes) > 0) {
		select {
		case o := <-outcomes:
			end(o)
			open--
		case <-ctx.Done():
		}
	}
	for i, w := range writes {
		if w != nil {
			end(outcome{i: i, err: w.Abandon()})
		}
	}
}
