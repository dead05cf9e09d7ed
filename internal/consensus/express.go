package consensus

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/transport"
)

// libraryApplyQueue is how many batches may wait for the machine before Raft's main goroutine does.
const libraryApplyQueue = 128

// express answers the steady appends of all partitions on one goroutine. One for each would wake three times, and all would
// wait for the same sync. It takes only appends that can wait for nothing else, so no group holds up another.
type express struct {
	wake chan struct{}

	mu      sync.Mutex
	appends []expressAppend
}

// expressAppend is an append that Raft's main goroutine has taken, and so will answer.
type expressAppend struct {
	e       *engine
	m       *message
	req     *transport.Request
	replies chan raft.RPCResponse
}

// take reports whether req will be answered. It does not wait.
func (x *express) take(g *Group, m *message, req *transport.Request) bool {
	e := g.engine.Load()
	if e == nil || !g.isSteady(m) || !g.enter() {
		return false
	}
	replies := make(chan raft.RPCResponse, 1)
	if request, err := e.appendRequest(m); err != nil || !e.tryAsk(raft.RPC{Command: request, RespChan: replies}) {
		e.commitNews.Store(nil) // the request may have had news, which the next must then carry
		g.wg.Done()
		return false
	}
	x.mu.Lock()
	x.appends = append(x.appends, expressAppend{e, m, req, replies})
	x.mu.Unlock()
	notify.Poke(x.wake)
	return true
}

// isSteady reports whether m continues a partition's log in the present term, while its machine keeps up.
func (g *Group) isSteady(m *message) bool {
	if len(m.entries) == 0 || m.kind != kindAppend || g.cfg.Group == ident.Catalog || m.term != g.ballot.term.Load() {
		return false
	}
	_, last := g.log.bounds()
	return m.index == last && last+uint64(len(m.entries)) < g.mark.Load().index+libraryApplyQueue
}

// run may end only once all groups are closed, which waits for their appends.
func (x *express) run(ctx context.Context) {
	var appends []expressAppend
	for {
		select {
		case <-x.wake:
		case <-ctx.Done():
			return
		}
		x.mu.Lock()
		appends, x.appends = x.appends, appends[:0]
		x.mu.Unlock()
		for _, next := range appends {
			reply := <-next.replies
			a, err := next.e.appendAnswer(next.m, reply.Response, reply.Error)
			next.req.Reply(a.encode(), err)
			next.e.g.wg.Done()
		}
		clear(appends)
	}
}
