package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/notify"
)

// Get reads a value, a counter or, with Field, a map's field. If that is absent the error is ErrNotFound. Items and Fields
// read whole lists and maps.
func (c *Client) Get(ctx context.Context, store, key string, options ...OpOption) (Entry, error) {
	op := GetOp(store, key, options...)
	res, err := c.Do(ctx, op)
	switch {
	case err != nil:
		return Entry{}, err
	case res.Kind == api.KindList || res.Kind == api.KindMap && !op.HasField:
		return Entry{}, api.Errorf(api.CodeWrongKind, "%s is a %v store; read it with Items, Fields or the Field option", store, res.Kind)
	case !res.Found && op.HasField:
		return Entry{}, api.Errorf(api.CodeKeyNotFound, "store %s has no such key, or the key no such field", store)
	case !res.Found:
		return Entry{}, &Error{Code: api.CodeKeyNotFound, Detail: "store " + store + " has no such key"}
	}
	return Entry{
		Kind: res.Kind, Key: op.Key, Field: op.Field, HasField: op.HasField,
		Value: res.Value, Count: res.Count, Version: res.Version, Expires: res.Expires,
	}, nil
}

// Put sets a value or, with Field, a map's field, and returns the key's new version.
func (c *Client) Put(ctx context.Context, store, key string, value []byte, options ...OpOption) (version uint64, err error) {
	res, err := c.Do(ctx, PutOp(store, key, value, options...))
	return res.Version, err
}

// Delete removes a key or, with Field, a map's field. One that is absent is no error.
func (c *Client) Delete(ctx context.Context, store, key string, options ...OpOption) error {
	_, err := c.Do(ctx, DeleteOp(store, key, options...))
	return err
}

// Add adds to a counter and returns the new count.
func (c *Client) Add(ctx context.Context, store, key string, by int64, options ...OpOption) (count int64, err error) {
	res, err := c.Do(ctx, AddOp(store, key, by, options...))
	return res.Count, err
}

// Append adds an item to the end of a list and returns the key's new version.
func (c *Client) Append(ctx context.Context, store, key string, value []byte, options ...OpOption) (version uint64, err error) {
	res, err := c.Do(ctx, AppendOp(store, key, value, options...))
	return res.Version, err
}

// Touch restarts a key's TTL, and reports whether the key exists.
func (c *Client) Touch(ctx context.Context, store, key string, options ...OpOption) (found bool, err error) {
	res, err := c.Do(ctx, TouchOp(store, key, options...))
	return res.Found, err
}

// Do runs one operation. It goes at once, or with the others that are waiting for the same node.
func (c *Client) Do(ctx context.Context, op Op) (Result, error) {
	if err := op.Validate(); err != nil {
		return Result{}, err
	}
	r, err := c.keyRequest("/v1/batch", op.Kind.Writes())
	if err != nil {
		return Result{}, err
	}
	alone := r.idempotencyKey != "" || r.snapshot != "" || op.Size() > maxSharedOpBytes
	tries := c.attempts(&r)
	for {
		n, leaderless := c.route(op.Store, op.Key, tries.failed)
		var res Result
		if alone || leaderless { // A partition that has no leader would hold up the rest of a batch.
			res, err = c.sendOne(ctx, n, r, op)
		} else if res, err = n.lanes[r.class()].do(ctx, c.core, n, &r, &op); errors.Is(err, errSendAlone) {
			alone = true
			continue
		}
		if err == nil {
			return res, nil
		}
		if err = tries.next(ctx, n, err); err != nil {
			return Result{}, err
		}
	}
}

func (c *core) sendOne(ctx context.Context, n *node, r request, op Op) (Result, error) {
	r.body = encode(&api.Request{Ops: []Op{op}})
	reply, err := c.sendOps(ctx, n, &r, 1)
	if err != nil {
		return Result{}, err
	}
	return single(reply.Results[0])
}

// single returns the result of an operation as that of a call.
func single(res Result) (Result, error) {
	if res.Err != nil {
		res.Err.OpIndex = nil
		return Result{}, res.Err
	}
	return res, nil
}

// Commit applies operations on one partition atomically and in order. An Error's OpIndex says which one failed it.
func (c *Client) Commit(ctx context.Context, ops ...Op) ([]Result, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	partition := c.layout.Load().partition(ops[0].Store, ops[0].Key)
	if partition == anyPartition {
		notify.Poke(c.refresh)
	}
	reply, err := c.commit(ctx, &api.Request{Ops: ops}, partition)
	return reply.Results, err
}

func (c *Client) commit(ctx context.Context, q *api.Request, partition int) (reply api.Reply, err error) {
	r, err := c.opsRequest("/v1/commit", q)
	if err != nil {
		return reply, err
	}
	r.partition, r.deduplicated = partition, q.Receiver != ""
	err = c.retrying(ctx, &r, func(n *node) (err error) {
		reply, err = c.sendOps(ctx, n, &r, len(q.Ops))
		return err
	})
	return reply, err
}

// DeletePrefix removes every key that starts with prefix, which must not be empty. It is atomic on each partition.
func (c *Client) DeletePrefix(ctx context.Context, store, prefix string) error {
	path, err := namePath("store", store)
	if err != nil {
		return err
	}
	r, err := c.keyRequest(path+"/keys", true)
	if err != nil {
		return err
	}
	r.method, r.binary, r.query, r.idempotencyKey = http.MethodDelete, false, url.Values{"prefix": {prefix}}, c.onceKey()
	return c.call(ctx, &r, nil)
}

// keyRequest starts a binary request that reads or writes keys as this view says.
func (c *Client) keyRequest(path string, write bool) (request, error) {
	r := request{method: http.MethodPost, path: path, binary: true, write: write, partition: anyPartition}
	switch {
	case c.past && write:
		return r, api.Errorf(api.CodeInvalid, "a snapshot cannot be changed; write through the client that At was called on")
	case c.past && c.snapshot == "":
		return r, api.Errorf(api.CodeInvalid, "the snapshot's ID is empty")
	case c.past:
		r.snapshot = c.snapshot
	case write:
		r.idempotencyKey = c.idempotencyKey
	default:
		r.stale = c.stale
	}
	return r, nil
}

func (c *Client) opsRequest(path string, q *api.Request) (request, error) {
	if err := q.Validate(); err != nil {
		return request{}, err
	}
	r, err := c.keyRequest(path, q.Writes())
	r.body = encode(q)
	return r, err
}

func encode(q *api.Request) []byte {
	const overhead = 32
	size := overhead + len(q.Receiver)
	for i := range q.Ops {
		size += overhead + q.Ops[i].Size() + len(q.Ops[i].Store)
	}
	return q.Append(make([]byte, 0, size))
}

// sendOps makes one attempt at a request of so many operations.
func (c *core) sendOps(ctx context.Context, n *node, r *request, ops int) (api.Reply, error) {
	body, _, err := c.send(ctx, n, r)
	if err != nil {
		return api.Reply{}, err
	}
	reply, err := api.DecodeReply(body)
	if err == nil && len(reply.Results) != ops && !reply.Duplicate {
		err = fmt.Errorf("%d results for %d operations", len(reply.Results), ops)
	}
	if err != nil {
		return api.Reply{}, unreadable(n, err)
	}
	return reply, nil
}
