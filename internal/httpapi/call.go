package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"runtime/debug"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/notify"
)

// call is one request on its way through the server.
type call struct {
	*Server
	w    http.ResponseWriter
	r    *http.Request
	conn *conn

	route     *route
	name, key string // from the path
	query     url.Values
	timeout   time.Duration
	body      []byte
	bodyRead  bool
	bodyHeld  int64 // of Server.bodies
	opsHeld   int64 // of Server.ops

	// ctx ends with the timeout.
	ctx context.Context
	// writing is set once the request may change something, after which a timeout leaves its outcome unknown.
	writing bool

	// Room for a single key's request, which saves two allocations.
	req api.Request
	op  [1]api.Op
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	c := &call{Server: s, w: w, r: r, conn: r.Context().Value(connKey{}).(*conn)}
	defer c.survivePanic()
	defer c.observe(time.Now())
	w.Header()["X-Content-Type-Options"] = []string{"nosniff"}
	if err := c.dispatch(); err != nil {
		c.fail(err)
	}
}

// survivePanic logs a handler's panic and breaks its connection. A failed export takes this way out on purpose.
func (c *call) survivePanic() {
	if p := recover(); p != nil {
		if p != http.ErrAbortHandler { //nolint:errorlint // a panic's value, not an error chain
			c.cfg.Logger.Error("HTTP handler panicked", "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
		}
		if c.stopping.Err() != nil {
			c.conn.abandon()
		}
		panic(http.ErrAbortHandler)
	}
}

// header returns the first value of a header, whose name must be canonical.
func (c *call) header(name string) string {
	if values := c.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// dispatch takes the steps that can refuse a request without the node.
func (c *call) dispatch() error {
	if err := c.guardBrowser(); err != nil {
		return err
	}
	if c.conn.excess {
		c.w.Header().Set("Connection", "close")
	}
	if err := c.findRoute(); err != nil {
		return err
	}
	if err := c.authorize(c.route.role); err != nil {
		return err
	}
	if err := c.parseQuery(); err != nil {
		return err
	}
	if c.route.role == roleNone {
		return c.route.handle(c)
	}
	if c.route.name != "" && c.route.name != "id" {
		if err := api.CheckName(c.route.name, c.name); err != nil {
			return err
		}
	}
	if c.conn.excess {
		return api.Errorf(api.CodeOverloaded, "this node has its limit of %d connections open; reuse connections, or try another node", c.cfg.Limits.Connections)
	}
	slots := &c.slots[c.route.class]
	defer slots.give()
	if !slots.take() {
		return api.Errorf(api.CodeOverloaded, "this node has its limit of %d such requests in progress; try again shortly", slots.limit)
	}
	defer c.dropBody()
	if err := c.readBody(); err != nil {
		return err
	}
	c.bodyRead = true
	return c.accept()
}

// accept asks the node to admit the request, and runs it.
func (c *call) accept() error {
	// A client's leaving cancels only what changes nothing: one that has merely closed its sending side still listens
	// for the outcome of a write.
	parent := c.work
	if c.route.method == http.MethodGet {
		parent = c.r.Context()
	}
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithTimeout(parent, c.timeout)
	defer cancel()

	// Counted before the check, so that a shutdown either sees this request or is seen by it.
	c.accepted.Add(1)
	defer c.release()
	if c.closing.Load() {
		return errStopping()
	}
	done, err := c.cfg.Node.Admit(c.ctx, c.route.class)
	if err != nil {
		return err
	}
	defer done()
	c.conn.owed.Store(c.route.class != ClassWatch)
	if err := c.awaitServices(); err != nil {
		return err
	}
	// A client that has learned this address from another cluster, which has since given it up, says so.
	if want := c.header("Statenode-Cluster"); want != "" && want != c.services.Cluster {
		return api.Errorf(api.CodeUnavailable, "this node belongs to cluster %s, not %s; try another address", c.services.Cluster, api.Quote(want))
	}
	c.writing = c.route.method != http.MethodGet
	return c.route.handle(c)
}

func (c *call) dropBody() {
	if c.body = nil; c.bodyHeld > 0 {
		c.bodies.Release(c.bodyHeld)
	}
	if c.opsHeld > 0 {
		c.ops.Release(c.opsHeld)
	}
}

func (c *call) release() {
	if c.accepted.Add(-1) == 0 {
		c.changed.Broadcast()
	}
}

func (c *call) awaitServices() error {
	if notify.Closed(c.provided) {
		return nil
	}
	select {
	case <-c.provided:
		return nil
	case <-c.stopping.Done():
		return errStopping()
	case <-c.ctx.Done():
		return api.Errorf(api.CodeUnavailable, "this node has not joined a cluster yet; wait for /readyz, or try another node")
	}
}

func errStopping() error { return api.Errorf(api.CodeStopping, "this node is stopping; try another") }
