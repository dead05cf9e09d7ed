package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// conflictGrace is how long after a conflict began a node must still answer to count as a cause of it.
	conflictGrace = 500 * time.Millisecond
	// farewellWait bounds the wait for the last note to reach the others.
	farewellWait = 250 * time.Millisecond
	maxReason    = 4 << 10
)

// founding carries out the steps that view.next decides on. One goroutine runs it.
type founding struct {
	*Gossip

	preparation   *preparation // of the held proposal, if begun in this run
	conflictSince time.Time
	told          map[run]telling
	reason        string // for waiting
	reasonSince   time.Time
}

type preparation struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// telling is the last exchange begun with a run.
type telling struct {
	serial uint64
	at     time.Time
	done   chan struct{}
}

// found runs until the node has a cluster or cannot get one.
func (g *Gossip) found() (Charter, error) {
	f := &founding{Gossip: g}
	defer f.stopPreparing()
	ticker := time.NewTicker(roundInterval / 2)
	defer ticker.Stop()
	for g.ctx.Err() == nil {
		members, notes := g.Changed(), g.board.changed.Wait()
		v := f.look()
		s := v.next()
		err := f.act(v, s)
		if p := f.preparation; err == nil && p != nil && notify.Closed(p.done) {
			err = p.err
		}
		if charter, ok := g.cfg.Identity.Charter(); ok {
			f.tellLast()
			return charter, nil
		}
		if g.ctx.Err() != nil {
			break
		} else if err != nil {
			return Charter{}, f.fail(v, s, err)
		}
		f.tell(v.parties, false)
		select {
		case <-members:
		case <-notes:
		case <-ticker.C:
		case <-g.ctx.Done():
		}
	}
	return Charter{}, ErrClosed
}

func (f *founding) look() view {
	own, heard := f.board.read(), f.board.others()
	var v view
	for _, e := range f.roster.alive() {
		p := party{profile: e.profile}
		if e.run == f.run {
			p.note, p.fresh = &own, !f.conflictSince.IsZero() && time.Since(f.conflictSince) > conflictGrace
			v.self = p
		} else if h, ok := heard[e.run]; ok {
			p.note, p.fresh = &h.note, !f.conflictSince.IsZero() && h.at.Sub(f.conflictSince) > conflictGrace
		}
		v.parties = append(v.parties, p)
	}
	for _, h := range heard {
		if h.Failure != nil {
			v.failures = append(v.failures, h.Failure)
		}
	}
	v.prepared = f.preparation != nil && notify.Closed(f.preparation.done) && f.preparation.err == nil
	return v
}

func (f *founding) act(v view, s step) error {
	if s.action != conflict {
		f.conflictSince = time.Time{}
	} else if f.conflictSince.IsZero() {
		f.conflictSince = time.Now()
	}
	switch s.action {
	case propose:
		settings, err := f.cfg.Propose(f.ctx)
		if err != nil {
			return err
		}
		now := f.cfg.Clock().Add(f.ClockOffset()).UnixMicro()
		f.prepare(&Charter{Cluster: ident.Random[ident.Cluster](), Founders: founders(v.candidates()), Settings: settings, Time: now})
	case take:
		settings, err := f.cfg.Propose(f.ctx)
		if err != nil {
			return err
		}
		if differences := settings.differences(s.charter.Settings); differences != "" {
			return fmt.Errorf("the settings of %s differ from those of %s: %s", v.self.Name, s.charter.proposer().Name, differences)
		}
		f.prepare(s.charter)
	case accept:
		f.savePeers()
		return f.hold(s.charter, accepted)
	case withdraw:
		f.stopPreparing()
		return f.hold(nil, idle)
	case commit:
		return f.commit(v, s.charter)
	case giveUp:
		return errors.New(s.reason)
	case wait, conflict:
		f.explain(s.reason)
	}
	return nil
}

// hold changes what this node has accepted, on disk before anybody can hear of it.
func (f *founding) hold(c *Charter, s stage) error {
	if f.cfg.Identity.record.Load().Charter != c {
		if err := f.cfg.Identity.store(c, false); err != nil {
			return err
		}
	}
	f.board.post(func(n *note) { n.Charter, n.Stage = c, s })
	return nil
}

func (f *founding) prepare(c *Charter) {
	ctx, cancel := context.WithCancel(f.ctx)
	p := &preparation{cancel: cancel, done: make(chan struct{})}
	f.preparation = p
	f.board.post(func(n *note) { n.Charter, n.Stage = c, preparing })
	f.workers.Go(func() {
		p.err = f.cfg.Prepare(ctx, *c)
		close(p.done)
		f.board.changed.Broadcast()
	})
}

func (f *founding) stopPreparing() {
	if p := f.preparation; p != nil {
		p.cancel()
		<-p.done
		f.preparation = nil
	}
}

func (f *founding) commit(v view, c *Charter) error {
	ready := v.self.holds(c) && (v.prepared || v.self.note.Stage == accepted)
	f.stopPreparing()
	if c.HasFounder(v.self.ID) && !ready {
		// It let go of the proposal when a namesake made the proposer look wiped.
		if err := f.cfg.Prepare(f.ctx, *c); err != nil {
			return err
		}
	}
	f.savePeers()
	if err := f.cfg.Identity.store(c, true); err != nil {
		// The write may have reached the disk, so nobody may be told that the proposal is abandoned.
		return uncertainError{err}
	}
	f.adopt(*c)
	f.publish()
	f.savePeers()
	event := "joined a cluster"
	if c.HasFounder(v.self.ID) {
		event = "founded a cluster"
	}
	f.cfg.Logger.Info(event, "cluster", c.Cluster, "founders", strings.Join(names(c.Founders), ","))
	return nil
}

type uncertainError struct{ error }

func (e uncertainError) Unwrap() error { return e.error }

// fail tells the other candidates before the caller hears, because it will then stop the node.
func (f *founding) fail(v view, s step, err error) error {
	f.stopPreparing()
	news := s.failure
	if news == nil {
		reason := v.self.Name + ": " + err.Error()
		news = &failure{Reason: strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "?")}
		for _, p := range v.candidates() {
			news.Runs = append(news.Runs, p.run)
		}
	}
	if _, uncertain := errors.AsType[uncertainError](err); !uncertain {
		f.board.post(func(n *note) {
			if n.Failure = news; n.Stage == preparing {
				n.Charter, n.Stage = nil, idle
			}
		})
		f.tellLast()
	}
	return fmt.Errorf("cannot found a cluster: %w", err)
}

// tell trades notes with the parties that lack this node's latest, or that have not been asked for a round.
func (f *founding) tell(parties []party, last bool) {
	serial := f.board.read().Serial
	told := make(map[run]telling, len(parties))
	for _, p := range parties {
		t, begun := f.told[p.run]
		due := !begun || last || notify.Closed(t.done) && (t.serial < serial || time.Since(t.at) >= roundInterval)
		if due && p.run != f.run {
			t = telling{serial, time.Now(), make(chan struct{})}
			f.workers.Go(func() {
				_ = f.exchange([]netip.AddrPort{p.addr}) // it is tried again next round
				close(t.done)
				f.board.changed.Broadcast()
			})
		}
		if p.run != f.run {
			told[p.run] = t
		}
	}
	f.told = told
}

// tellLast spreads the outcome faster than gossip would.
func (f *founding) tellLast() {
	f.tell(f.look().parties, true)
	ctx, cancel := context.WithTimeout(f.ctx, farewellWait)
	defer cancel()
	for _, t := range f.told {
		select {
		case <-t.done:
		case <-ctx.Done():
		}
	}
}

// explain logs a reason for waiting once it has lasted a while.
func (f *founding) explain(reason string) {
	if reason != f.reason {
		f.reason, f.reasonSince = reason, time.Now()
	} else if !f.reasonSince.IsZero() && time.Since(f.reasonSince) >= complainAfter {
		f.cfg.Logger.Info("waiting for a cluster", "reason", reason)
		f.reasonSince = time.Time{}
	}
}
