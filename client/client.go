// Package client is the Go client of statenode.
//
//	c, err := client.New([]string{"127.0.0.1:7070"})
//	version, err := c.Put(ctx, "carts", "ada", value)
//	entry, err := c.Get(ctx, "carts", "ada")
//
// A Client is safe for concurrent use, and one should serve a whole program: calls on single keys that overlap in time
// travel together, in one request to the node that leads their partitions. Keys and fields are strings of any bytes.
// The client keeps no slice that it is given, and those that it returns are the caller's.
//
// A failed request is tried again only if it was certainly not applied, or if the cluster would recognise the repeat. A
// write whose fate stays open fails with ErrOutcomeUnknown; after any other error it was not applied.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/api"
)

// The defaults of WithTimeout and WithRetry.
const (
	DefaultTimeout = 5 * time.Second
	DefaultRetry   = 15 * time.Second
)

type config struct {
	token   string
	tls     *tls.Config
	timeout time.Duration
	retry   time.Duration
	pinned  bool
	gather  time.Duration
}

// Option configures a Client.
type Option func(*config)

// WithToken sends a bearer token with every request.
func WithToken(token string) Option { return func(c *config) { c.token = token } }

// WithTLS uses HTTPS with the given settings, such as the RootCAs of a private authority.
func WithTLS(settings *tls.Config) Option { return func(c *config) { c.tls = settings } }

// WithTimeout sets how long a node may wait out an election or a move in one attempt. A node that stays silent for a
// little longer is given up.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithRetry sets for how long after its first failure a call may be tried again. With 0 it never is.
func WithRetry(d time.Duration) Option { return func(c *config) { c.retry = d } }

// WithoutDiscovery uses only the given addresses, and does not ask where the leaders are. It suits a load balancer.
func WithoutDiscovery() Option { return func(c *config) { c.pinned = true } }

// Client talks to one cluster. Stale, At and Idempotent return views of it, which share its connections.
type Client struct {
	*core
	stale          bool
	past           bool
	snapshot       string
	idempotencyKey string
}

// core is what the views of a Client share.
type core struct {
	config
	scheme    string
	transport *http.Transport
	seeds     []*node
	// spread makes different clients prefer different nodes.
	spread  int
	convoys [classes]convoy

	layout atomic.Pointer[layout]
	// used says that a call was routed since the last refresh; refresh asks for one now.
	used    atomic.Bool
	refresh chan struct{}

	ctx    context.Context
	cancel context.CancelFunc
	// mu orders the start of workers before Close's wait.
	mu      sync.Mutex
	workers sync.WaitGroup
}

// New returns a client of the cluster at addrs, each "host:port" or an http or https URL. It does not connect yet.
func New(addrs []string, options ...Option) (*Client, error) {
	c := &core{config: config{timeout: DefaultTimeout, retry: DefaultRetry, gather: maxGather}, spread: rand.N(1 << 16), refresh: make(chan struct{}, 1)}
	for _, option := range options {
		option(&c.config)
	}
	switch {
	case len(addrs) == 0:
		return nil, errors.New("statenode: no address; give at least one node's host:port")
	case c.timeout <= 0 || c.retry < 0:
		return nil, errors.New("statenode: the timeout must be above 0, and the time for retries not below it")
	case !headerSafe(c.token):
		return nil, errors.New("statenode: the token holds a space, a line break or another character that no token has")
	}
	if c.tls != nil {
		c.scheme = "https"
	}
	for _, addr := range addrs {
		scheme, host, err := parseAddr(addr)
		if err != nil {
			return nil, err
		}
		if c.scheme = cmp.Or(c.scheme, scheme); scheme != "" && scheme != c.scheme {
			return nil, fmt.Errorf("statenode: the address %q uses %s, but the client uses %s", addr, scheme, c.scheme)
		}
		seed := &node{addr: host}
		seed.up.Store(true)
		c.seeds = append(c.seeds, seed)
	}
	c.scheme = cmp.Or(c.scheme, "http")
	c.transport = newTransport(c.tls)
	c.layout.Store(&layout{nodes: c.seeds})
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if !c.pinned {
		c.workers.Go(c.discover)
	}
	return &Client{core: c}, nil
}

func parseAddr(addr string) (scheme, host string, err error) {
	text := strings.TrimSpace(addr)
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err == nil && u.Scheme == "" {
		_, _, err = net.SplitHostPort(u.Host)
	}
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Path != "" && u.Path != "/" ||
		u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https" {
		return "", "", fmt.Errorf(`statenode: %s is not an address; write "host:port" or "https://host:port"`, api.Quote(addr))
	}
	return u.Scheme, u.Host, nil
}

func headerSafe(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// Close ends watches and the client's own goroutines, and waits for the latter. Calls in progress may fail. It closes all
// views of the client, and always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.workers.Wait()
	c.transport.CloseIdleConnections()
	return nil
}

// spawn runs task on a goroutine that Close waits for. After Close it runs it in place, where it fails at once.
func (c *core) spawn(task func()) {
	c.mu.Lock()
	open := c.ctx.Err() == nil
	if open {
		c.workers.Go(task)
	}
	c.mu.Unlock()
	if !open {
		task()
	}
}

// Stale returns a view whose reads a node answers from its own replica, which may be behind.
func (c *Client) Stale() *Client {
	view := *c
	view.stale = true
	return &view
}

// At returns a view that reads the snapshot with the given ID, and refuses to write keys.
func (c *Client) At(snapshot string) *Client {
	view := *c
	view.past, view.snapshot = true, snapshot
	return &view
}

// Idempotent returns a view for one write, which it sends under key. The cluster applies that write once, however often
// it arrives within 10 minutes, so the client tries on after a lost answer, and the caller may repeat it too.
func (c *Client) Idempotent(key string) *Client {
	view := *c
	view.idempotencyKey = key
	return &view
}
