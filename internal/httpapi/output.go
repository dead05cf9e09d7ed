package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/statenode/statenode/api"
)

const (
	typeJSON    = "application/json"
	typeProblem = "application/problem+json"
	typeBytes   = "application/octet-stream"

	// maxPooledBuffer keeps one huge reply from staying in memory.
	maxPooledBuffer = 1 << 20
	// net/http sends the first 4 KiB of a reply by themselves. Up to maxJoined, a copy costs less than a second packet.
	minJoined, maxJoined = 3 << 10, 64 << 10
)

// send writes a whole reply. It can refuse a large one for lack of memory, but never the reply to a write.
func (c *call) send(status int, contentType string, body []byte) error {
	if len(body) > freeBytes && !c.writing {
		held, err := c.reserve(c.replies, int64(len(body)))
		if err != nil {
			return err
		}
		defer c.replies.Release(held)
	}
	h := c.w.Header()
	h["Content-Type"] = []string{contentType}
	if len(body) > 1<<10 || c.r.Method == http.MethodHead { // net/http measures short bodies itself
		h["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	c.w.WriteHeader(status)
	// The connection keeps the account of failures.
	if len(body) < minJoined || len(body) > maxJoined {
		_, _ = c.w.Write(body)
		return nil
	}
	buf := c.buffers.Get().(*[]byte)
	defer c.recycle(buf)
	_, _ = c.conn.cork.Join(buf, func() {
		_, _ = c.w.Write(body)
		_ = http.NewResponseController(c.w).Flush()
	})
	return nil
}

// sendAppended sends what encode appends to a reused buffer. JSON gets a final newline, for terminals.
func (c *call) sendAppended(status int, contentType string, encode func([]byte) []byte) error {
	buf := c.buffers.Get().(*[]byte)
	defer c.recycle(buf)
	*buf = encode((*buf)[:0])
	if contentType != api.ContentTypeBinary {
		*buf = append(*buf, '\n')
	}
	return c.send(status, contentType, *buf)
}

func (s *Server) recycle(buf *[]byte) {
	if cap(*buf) <= maxPooledBuffer {
		s.buffers.Put(buf)
	}
}

// empty is the reply that has nothing to say.
type empty struct{}

// answer sends v as JSON, unless there is an error to return instead.
func (c *call) answer(status int, v any, err error) error {
	if err != nil {
		return err
	}
	body, err := marshal(v)
	if err != nil {
		return err
	}
	return c.send(status, typeJSON, append(body, '\n'))
}

// marshal is for descriptions and messages, in which a stray byte is better replaced than fatal.
func marshal(v any) ([]byte, error) {
	return json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}

// explain turns any failure into one that a caller can act on.
func (c *call) explain(err error) *api.Error {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e
	}
	switch {
	case !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled):
		c.cfg.Logger.Error("request failed", "method", c.route.method, "route", c.route.path, "error", err)
		return api.Errorf(api.CodeInternal, "%v; see the node's log", err)
	case c.writing:
		return api.Errorf(api.CodeOutcomeUnknown, "the time ran out, and the change may or may not be applied; read to find out")
	default:
		return api.Errorf(api.CodeUnavailable, "there was no answer within %v; try again, or raise ?timeout=", api.Duration(c.timeout))
	}
}

// appendProblem appends e as RFC 9457 has it.
func appendProblem(b []byte, e *api.Error) []byte {
	b = e.AppendJSON(b)
	b = strconv.AppendInt(append(b[:len(b)-1], `,"status":`...), int64(e.Code.Status()), 10)
	b = strconv.AppendQuote(append(b, `,"title":`...), http.StatusText(e.Code.Status()))
	return append(b, '}')
}

func (c *call) fail(err error) {
	e, h := c.explain(err), c.w.Header()
	c.meters.countError(e.Code)
	h.Del("Etag")
	if e.Code.Retryable() {
		h.Set("Retry-After", "1")
	}
	if e.Code == api.CodeUnauthorized {
		h.Set("WWW-Authenticate", `Bearer realm="statenode"`)
	}
	unread := !c.bodyRead && (c.r.ContentLength < 0 || c.r.ContentLength > freeBytes)
	if unread || e.Code == api.CodeStopping {
		h.Set("Connection", "close")
	}
	body := append(appendProblem(nil, e), '\n')
	h.Set("Content-Type", typeProblem)
	h.Set("Content-Length", strconv.Itoa(len(body)))
	c.w.WriteHeader(e.Code.Status())
	_, _ = c.w.Write(body)
	if unread {
		c.discardBody()
	}
}

// discardBody sends a refusal at once, and then lets the client finish sending, for a while. Many clients read nothing
// until they have, and would see only a broken connection, which does not tell them that nothing was applied.
func (c *call) discardBody() {
	control := http.NewResponseController(c.w)
	if control.EnableFullDuplex() == nil && control.Flush() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(c.cfg.Limits.ReadStall))
		_, _ = io.CopyN(io.Discard, c.r.Body, 2*jsonBody)
	}
}
