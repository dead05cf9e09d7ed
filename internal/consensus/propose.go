package consensus

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// TicketBytes is how much Propose appends to an entry. Leaving that much capacity saves a copy.
const TicketBytes = 16

// installLogFactor multiplies the log's budget while a member catches up from an install, which would otherwise be
// outrun and repeat.
const installLogFactor = 8

// maxOpen bounds a leader's open proposals. The library's queue has room for more, so handing one to it never waits.
const maxOpen = maxAppendEntries / 2

// ticket ends each entry, as two 64-bit integers, and lets its proposer recognise it.
type ticket struct{ term, number uint64 }

// proposal is an entry whose fate is not yet known.
type proposal struct {
	ticket
	l    *leadership
	done func(result any, err error)
}

func (p proposal) end(result any, err error) {
	p.l.leave()
	p.done(result, err)
}

func splitEntry(data []byte) (payload []byte, t ticket) {
	n := len(data) - TicketBytes
	if n < 0 {
		return nil, t
	}
	return data[:n:n], ticket{binary.BigEndian.Uint64(data[n:]), binary.BigEndian.Uint64(data[n+8:])}
}

// Propose commits entry, which must not be empty and which it keeps, and returns what the machine made of it.
//
// The entry counts only if it is logged in the present term. So when leadership is lost, the log still tells its fate:
// either it is applied, or an entry of a later term is, and then it never will be (ErrNotLeader). Only if ctx ends
// first, or the replica stops following the log, is the answer ErrUnknown.
func (g *Group) Propose(ctx context.Context, entry []byte) (any, error) {
	return g.propose(ctx, entry, 0)
}

// Offer is Propose that waits only for the leader to admit the entry, for as long as ctx allows. It calls done once, on any
// goroutine, with what Propose would return. done must not block.
func (g *Group) Offer(ctx context.Context, entry []byte, done func(result any, err error)) {
	g.offer(ctx, entry, 0, done)
}

// checkpointBit marks the ticket of an entry that only asks for Config.OnCheckpoint.
const checkpointBit = 1 << 63

// Checkpoint logs an entry at which every replica calls Config.OnCheckpoint, and returns its index.
func (g *Group) Checkpoint(ctx context.Context) (uint64, error) {
	result, err := g.propose(ctx, nil, checkpointBit)
	index, _ := result.(uint64)
	return index, err
}

func isCheckpoint(l *raft.Log) bool {
	_, t := splitEntry(l.Data)
	return l.Type == raft.LogCommand && t.number&checkpointBit != 0
}

func (g *Group) propose(ctx context.Context, entry []byte, flags uint64) (any, error) {
	var result any
	settled := make(chan error, 1)
	g.offer(ctx, entry, flags, func(r any, err error) {
		result = r
		settled <- err
	})
	if len(settled) == 0 { // a refusal counts even if ctx has ended
		select {
		case err := <-settled:
			return result, err
		case <-ctx.Done():
			return nil, ErrUnknown
		}
	}
	err := <-settled
	return result, err
}

func (g *Group) offer(ctx context.Context, entry []byte, flags uint64, done func(any, error)) {
	l, t, err := g.admit(ctx)
	if err != nil {
		done(nil, err)
		return
	}
	t.number |= flags
	p := proposal{t, l, done}
	g.mu.Lock()
	// Checked under the lock, because whatever settles a term's tickets comes after the end of its leadership.
	leading := l.ctx.Err() == nil
	if leading {
		g.pending = append(g.pending, p)
	}
	g.mu.Unlock()
	if leading {
		l.submit(entry, t)
	} else {
		p.end(nil, ErrNotLeader)
	}
}

// admit waits until the leader may add to its log. The caller must leave afterwards.
func (g *Group) admit(ctx context.Context) (l *leadership, t ticket, err error) {
	if l = g.lead.Load(); l == nil || ctx.Err() != nil {
		return nil, t, ErrNotLeader
	}
	err = l.until(ctx, func() bool {
		if !l.admits() {
			return false
		}
		l.open++
		l.proposals++
		t = ticket{l.term, l.proposals}
		return true
	})
	return l, t, err
}

// admits needs l.mu.
func (l *leadership) admits() bool { return !l.paused && l.open < maxOpen && l.ready.Load() }

// Admits reports whether an Offer just now would not have waited.
func (g *Group) Admits() bool {
	l := g.lead.Load()
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.admits()
}

func (l *leadership) leave() { l.update(func() { l.open-- }) }

// submit hands an entry to Raft and drops the future.
func (l *leadership) submit(entry []byte, t ticket) {
	l.e.raft.Apply(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(entry, t.term), t.number), 0)
}

// claim removes a proposal that matches from those that are pending. The caller must end it.
func (g *Group) claim(match func(ticket) bool) (p proposal, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.IndexFunc(g.pending, func(p proposal) bool { return match(p.ticket) })
	if i < 0 {
		return p, false
	}
	p = g.pending[i]
	g.pending = slices.Delete(g.pending, i, i+1)
	return p, true
}

// settle ends the proposals that match with err.
func (g *Group) settle(match func(ticket) bool, err error) {
	for p, found := g.claim(match); found; p, found = g.claim(match) {
		p.end(nil, err)
	}
}

func (g *Group) apply(logs []*raft.Log) error {
	g.applies.Begin()
	defer g.applies.End()
	before := g.mark.Load()
	m, payloads, tickets := before.advance(logs)
	results, err := g.cfg.Machine.Apply(payloads, m.encode())
	if err != nil {
		return fmt.Errorf("apply entry %d of replica %s: %w", m.index, g.cfg.Self, err)
	}
	g.mark.Store(m)
	if last := logs[len(logs)-1]; isCheckpoint(last) {
		if g.cfg.OnCheckpoint != nil {
			g.cfg.OnCheckpoint(m.index)
		}
		_, t := splitEntry(last.Data)
		tickets, results = append(tickets, t), append(results, m.index)
	}

	for i, applied := range tickets {
		if p, found := g.claim(func(t ticket) bool { return t == applied }); found {
			p.end(results[i], nil)
		}
	}
	if m.term > before.term {
		g.settle(func(t ticket) bool { return t.term < m.term }, ErrNotLeader)
	}

	budget, news := g.cfg.LogBytes, m.configIndex != before.configIndex
	if l := g.lead.Load(); l != nil && l.term == m.term {
		if news = !l.ready.Swap(true) || news; news {
			l.changed.Broadcast()
		}
		common, installing := l.needs(m.index)
		g.common.Store(common)
		if installing {
			budget *= installLogFactor
		}
	}
	if news {
		g.changed.Broadcast()
	}
	return g.log.trim(m.index, g.common.Load(), budget)
}
