package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/socket"
)

const (
	dialTimeout = 2 * time.Second
	// grace is how long past its own timeout a node may take to answer. A request gets a second more for each MiB.
	grace = 2 * time.Second
	// maxTimeout is the longest that a node agrees to wait.
	maxTimeout = 10 * time.Minute
	// maxReplyBytes has room for the largest reply, even in JSON that escapes every byte.
	maxReplyBytes = 8 * api.MaxMessageBytes

	anyPartition = -1
)

// request describes one HTTP request, whichever node gets it.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	// binary says that the body and the reply are in the binary encoding, and not JSON.
	binary bool
	// partition is the one whose leader should get the request, or anyPartition.
	partition int
	// timeout replaces the client's if it is set.
	timeout time.Duration
	// probe says that discovery sent the request, and draws its own conclusions from a failure.
	probe bool

	stale    bool
	snapshot string

	write          bool
	idempotencyKey string
	// deduplicated says that the cluster recognises a repeat even without an idempotency key.
	deduplicated bool
}

// onceKey returns an idempotency key for a write that is rare enough always to have one.
func (c *Client) onceKey() string { return cmp.Or(c.idempotencyKey, rand.Text()) }

// namePath returns the path of a store, receiver or node.
func namePath(what, name string) (string, error) {
	return "/v1/" + what + "s/" + name, api.CheckName(what, name)
}

// dialError is a failure before any byte of a request was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func newTransport(settings *tls.Config) *http.Transport {
	type dial = func(ctx context.Context, network, addr string) (net.Conn, error)
	var sockets socket.Group
	marked := func(dial dial) dial {
		return func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, dialError{err}
			}
			return sockets.Wrap(conn), nil
		}
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	return &http.Transport{
		DialContext:         marked(dialer.DialContext),
		DialTLSContext:      marked((&tls.Dialer{NetDialer: dialer, Config: settings}).DialContext),
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		// This is below a node's own limit: a write that meets a closing connection has an unknown outcome.
		IdleConnTimeout: 30 * time.Second,
		ReadBufferSize:  32 << 10,
		WriteBufferSize: 32 << 10,
	}
}

// send makes one attempt, and returns the body and status of a successful reply.
func (c *core) send(ctx context.Context, n *node, r *request) ([]byte, int, error) {
	if err := c.ended(ctx); err != nil {
		return nil, 0, err
	}
	timeout := cmp.Or(r.timeout, c.timeout)
	attempt, cancel := context.WithTimeout(ctx, timeout+grace+time.Duration(len(r.body)>>20)*time.Second)
	defer cancel()
	if deadline, ok := ctx.Deadline(); ok {
		// The node should give up just before the caller does: its answer may be that nothing was applied.
		timeout = min(timeout, max(time.Until(deadline)*9/10, time.Millisecond).Truncate(time.Millisecond))
	}
	response, err := c.open(attempt, n, r, timeout)
	if err != nil {
		return nil, 0, c.explain(ctx, n, r, err)
	}
	defer response.Body.Close()
	body, err := readBody(response)
	if err != nil {
		return nil, 0, c.explain(ctx, n, r, err)
	}
	return body, response.StatusCode, nil
}

// ended returns why no attempt should start, if there is a reason.
func (c *core) ended(ctx context.Context) error {
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// open sends r and returns a response with a status of success. The error for any other status is an *Error.
func (c *core) open(ctx context.Context, n *node, r *request, timeout time.Duration) (*http.Response, error) {
	if !headerSafe(r.idempotencyKey) {
		return nil, api.Errorf(api.CodeInvalid, "an idempotency key holds only printable ASCII, without spaces")
	}
	query := "timeout=" + api.Duration(min(timeout, maxTimeout)).String()
	if r.stale {
		query += "&consistency=stale"
	}
	if r.snapshot != "" {
		query += "&snapshot=" + url.QueryEscape(r.snapshot)
	}
	if len(r.query) > 0 {
		query += "&" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.scheme+"://"+n.addr+r.path+"?"+query, bytes.NewReader(r.body))
	if err != nil {
		return nil, dialError{err}
	}
	set := func(name, value string) {
		if value != "" {
			req.Header[name] = []string{value}
		}
	}
	switch {
	case r.binary && r.body != nil:
		set("Content-Type", api.ContentTypeBinary)
	case r.binary:
		set("Accept", api.ContentTypeBinary)
	case r.body != nil:
		set("Content-Type", "application/json")
	}
	if c.token != "" {
		set("Authorization", "Bearer "+c.token)
	}
	if !r.probe {
		set("Statenode-Cluster", c.layout.Load().cluster)
	}
	if r.idempotencyKey != "" {
		set("Idempotency-Key", r.idempotencyKey)
		req.GetBody = nil // Or net/http would repeat it unseen, and a failed dial would no longer mean unsent.
	}

	response, err := c.transport.RoundTrip(req)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	body, err := readBody(response)
	if err != nil {
		return nil, err
	}
	problem := new(Error)
	if json.Unmarshal(body, problem) == nil && problem.Code != "" {
		return nil, problem
	}
	if response.StatusCode/100 == 5 { // A proxy's failure says no more than a broken connection does.
		return nil, errors.New(http.StatusText(response.StatusCode))
	}
	return nil, api.Errorf(api.CodeInvalid, "%s answered with status %d and %s; check that it is a node's HTTP address, and whether it wants https",
		n.addr, response.StatusCode, api.Quote(body))
}

func readBody(response *http.Response) ([]byte, error) {
	if size := response.ContentLength; size >= 0 && size <= maxReplyBytes {
		body := make([]byte, size)
		_, err := io.ReadFull(response.Body, body)
		return body, err
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
}

// explain turns the failure of an attempt into an error whose code says whether it may have been applied, and takes note
// of a node that should be avoided.
func (c *core) explain(ctx context.Context, n *node, r *request, err error) error {
	code := api.CodeOf(err)
	ended := c.ended(ctx)
	if !r.probe && (code == "" && ended == nil || code == api.CodeStopping || code == api.CodeUnavailable) {
		c.suspect(n)
	}
	if code != "" {
		return err
	}
	_, unsent := errors.AsType[dialError](err)
	// net/http repeats a request that has an idempotency key and no body by itself.
	perhapsApplied := r.write && (!unsent || r.idempotencyKey != "" && r.body == nil)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case ended != nil:
		err = ended
	case unsent && (untrusted || plain): // Waiting would not mend it.
		return fmt.Errorf("statenode: connect to %s: %w", n.addr, err)
	default:
		err = api.Errorf(api.CodeUnavailable, "no answer from %s: %v", n.addr, err)
	}
	if perhapsApplied {
		return unknown(err)
	}
	return err
}

func unreadable(n *node, err error) error {
	return api.Errorf(api.CodeInternal, "the reply from %s cannot be read: %v", n.addr, err)
}

// call sends r, with retries, and decodes the JSON reply into out unless that is nil.
func (c *core) call(ctx context.Context, r *request, out any) error {
	return c.retrying(ctx, r, func(n *node) error {
		_, err := c.sendJSON(ctx, n, r, out)
		return err
	})
}

func (c *core) sendJSON(ctx context.Context, n *node, r *request, out any) (status int, err error) {
	body, status, err := c.send(ctx, n, r)
	if err == nil && out != nil {
		if err := json.Unmarshal(body, out); err != nil {
			return 0, unreadable(n, err)
		}
	}
	return status, err
}

// jsonRequest returns a request for any node, with in as its body unless that is nil.
func jsonRequest(method, path string, in any) (*request, error) {
	r := &request{method: method, path: path, write: method != http.MethodGet, partition: anyPartition}
	if in != nil {
		var err error
		if r.body, err = json.Marshal(in); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "%v", err)
		}
	}
	return r, nil
}

// exchange is jsonRequest and then call.
func exchange[Out any](ctx context.Context, c *Client, method, path string, in any) (out Out, err error) {
	r, err := jsonRequest(method, path, in)
	if err == nil {
		err = c.call(ctx, r, &out)
	}
	return out, err
}

// command is exchange for a reply that says nothing.
func (c *Client) command(ctx context.Context, method, path string, in any) error {
	r, err := jsonRequest(method, path, in)
	if err != nil {
		return err
	}
	return c.call(ctx, r, nil)
}
