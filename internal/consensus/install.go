package consensus

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/transport"
)

// An install has a connection of its own. The leader sends a message with the mark. The member answers, and unless the
// answer ends the matter (it has that state, or knows a later term) the leader sends the state in HTTP's chunked coding
// and gets a second answer. Messages and answers have a 16-bit length in front.

const installBuffer = 256 << 10

func writeFrame(w io.Writer, b []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(b))), b...))
	return err
}

func readFrame[T any](r io.Reader, decode func([]byte) (T, error)) (none T, err error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return none, err
	}
	b := make([]byte, size)
	if _, err := io.ReadFull(r, b); err != nil {
		return none, err
	}
	return decode(b)
}

// InstallSnapshot implements raft.Transport.
func (e *engine) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, _ io.Reader) error {
	l, p := e.follower(req.Term, id)
	if p == nil {
		return ErrNotLeader
	}
	a, err := l.insist(p, func() (answer, error) { return l.install(p) })
	if err != nil {
		return err
	}
	var match uint64
	if a.ok {
		match = req.LastLogIndex
	}
	l.heard(p, a, match)
	resp.Term, resp.Success = a.term, a.ok
	return nil
}

func (l *leadership) install(p *peer) (a answer, err error) {
	g := l.g
	// An export is too costly to begin for a replica that is not there.
	if a, err = l.heartbeat(p); err != nil || a.term > l.term {
		return a, err
	}
	select {
	case g.host.installs <- struct{}{}:
		defer func() { <-g.host.installs }()
	case <-p.ctx.Done():
		return a, p.ctx.Err()
	}
	l.update(func() { p.installing, p.lag = true, lag{} })
	err = g.cfg.Machine.Export(p.ctx, func(ctx context.Context, mark []byte, body func(io.Writer) error) error {
		return g.host.cfg.Network.Stream(ctx, p.id.Node, transport.MethodInstall, func(conn io.ReadWriter) (err error) {
			m := &message{kind: kindInstall, to: p.id.Serial, from: g.id, term: l.term, mark: mark}
			if err := writeFrame(conn, m.append(nil)); err != nil {
				return err
			}
			if a, err = readFrame(conn, decodeAnswer); err != nil || a.ok || a.term > l.term {
				return err
			}
			buffered := bufio.NewWriterSize(conn, installBuffer)
			chunks := httputil.NewChunkedWriter(buffered)
			if err := body(chunks); err != nil {
				return err
			}
			if err := errors.Join(chunks.Close(), buffered.Flush()); err != nil {
				return err
			}
			a, err = readFrame(conn, decodeAnswer)
			return err
		})
	})
	return a, err
}

func (h *Host) receiveInstall(ctx context.Context, _ ident.Node, conn io.ReadWriter) error {
	m, err := readFrame(conn, decodeMessage)
	if err != nil {
		return err
	}
	at, err := decodeMark(m.mark)
	if err != nil {
		return err
	}
	g := h.group(m.to)
	if g == nil {
		return errNoReplica
	}
	if err := g.roomToAppend(); err != nil {
		return err
	}
	a := answer{term: g.ballot.term.Load()}
	if a.ok, err = g.covers(at); err != nil {
		return err
	}
	if err := writeFrame(conn, a.encode()); err != nil || a.ok || a.term > m.term {
		return err
	}

	// Raft runs on while the state arrives.
	body := httputil.NewChunkedReader(bufio.NewReaderSize(conn, installBuffer))
	staged, err := g.cfg.Machine.Import(ctx, body)
	if err != nil {
		g.logger.Warn("could not receive the leader's state", "error", err)
		return err
	}
	if _, err = io.Copy(io.Discard, body); err != nil {
		staged.Abort()
		return err
	}
	if err := g.adopt(staged, at); err != nil {
		return err
	}
	a = answer{ok: true, term: g.ballot.term.Load(), commit: at.index, applied: at.index}
	return writeFrame(conn, a.encode())
}

// covers reports whether the replica has the state at m, or the log that leads to it. Installing it then would discard
// later entries that the replica has acknowledged.
func (g *Group) covers(m *mark) (bool, error) {
	if g.mark.Load().index >= m.index {
		return true, nil
	}
	holds, err := g.log.holds(m)
	if holds {
		g.log.WaitSynced()
	}
	return holds, err
}

// adopt switches to a staged state with Raft stopped. Left running, the library would keep a conflicting tail of the
// log in memory and ask for the same state for ever. The state is committed, so it is safe whoever leads by now.
func (g *Group) adopt(staged Staged, at *mark) error {
	g.lifeMu.Lock()
	defer g.lifeMu.Unlock()
	if g.ctx.Err() != nil || g.engine.Load() == nil {
		staged.Abort()
		return errNoReplica
	}
	g.stop()
	covered, err := g.covers(at)
	if covered || err != nil {
		staged.Abort()
	} else {
		err = staged.Commit(at.encode())
	}
	if err == nil {
		err = g.start()
	}
	if err != nil {
		err = fmt.Errorf("install the state at %d in replica %s: %w", at.index, g.cfg.Self, err)
		g.host.cfg.Fail(err)
	}
	return err
}
