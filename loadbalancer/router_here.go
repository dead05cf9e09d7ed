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
	writes := make([]replica.Write, len(commands))
	for i, partition := range partitions {
		w := &writes[i]
		if w.To = r.leading(partition); w.To != nil {
			w.Command, w.Frees = commands[i].Append(make([]byte, 0, 64)), commands[i].Frees()
		}
	}
	replica.WriteAll(ctx, writes, func(i int, reply *fsm.Reply, err error) {
		if errors.Is(err, consensus.ErrUnknown) {
			ended(i, nil, unconfirmed(partitions[i]))
		} else {
			ended(i, reply, nil)
		}
	})
}
