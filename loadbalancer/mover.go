package loadbalancer

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/catalog"
	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// movesPerSecond limits the moves that the planner starts, since even a small one pauses its partition briefly.
	movesPerSecond = 10
	// maxChores is how many leadership transfers and other chores go out together.
	maxChores     = 4
	actionTimeout = 5 * time.Second
	// failurePause is how long a move or a group is left alone after an action on it has failed.
	failurePause = 250 * time.Millisecond

	// The pause between observations starts again from minPause on any change, and doubles up to a limit.
	minPause      = 5 * time.Millisecond
	movingPause   = 100 * time.Millisecond
	troubledPause = 500 * time.Millisecond
	settledPause  = 3 * time.Second
)

// task names a move, or the chores of a group. Only one action runs for it at a time.
type task struct {
	move  uint64
	group ident.Group
}

// mover is the state of one term's work. Only Run's goroutine uses it.
type mover struct {
	*Balancer
	starts *rate.Limiter
	// busy holds a channel for each action, which is closed when the action is over.
	busy map[task]chan struct{}
	// seen holds the step at which each running move was last seen.
	seen map[uint64]api.MoveStep
	wake chan struct{}
	wg   sync.WaitGroup
}

// Run moves replicas and leaders until ctx ends. It is for the catalog's leader; see catalog.Catalog.OnLead.
func (b *Balancer) Run(ctx context.Context) {
	m := &mover{
		Balancer: b, starts: rate.NewLimiter(movesPerSecond, maxCopies),
		busy: map[task]chan struct{}{}, seen: map[uint64]api.MoveStep{}, wake: make(chan struct{}, 1),
	}
	defer m.wg.Wait()
	for pause := minPause; ctx.Err() == nil; {
		state, group, gossip := b.cfg.Catalog.Changed(), b.cfg.Catalog.Group().Changed(), b.cfg.Gossip.Changed()
		wait := min(pause, m.round(ctx))
		pause = minPause
		select {
		case <-time.After(wait):
			pause = 2 * wait
		case <-m.wake:
		case <-state:
		case <-group:
		case <-gossip:
		case <-ctx.Done():
		}
	}
}

// round observes, decides and starts actions. It returns how long the next round may be put off.
func (m *mover) round(ctx context.Context) time.Duration {
	// Tasks are freed before observing, so that no decision rests on a view from before the last action.
	maps.DeleteFunc(m.busy, func(_ task, over chan struct{}) bool { return notify.Closed(over) })
	v := m.Observe(ctx)
	if ctx.Err() != nil {
		return 0
	}
	m.stepMoves(ctx, v)
	plan := v.Plan()
	if !m.startMoves(ctx, v, plan.Moves) {
		m.doChores(ctx, plan.chores)
	}
	switch {
	case v.Settled(plan):
		return settledPause
	case !plan.Idle() || slices.ContainsFunc(v.State.Moves, catalog.Move.Active):
		return movingPause
	}
	return troubledPause
}

func (m *mover) stepMoves(ctx context.Context, v *View) {
	gone := v.unloaded()
	for _, move := range v.State.Moves {
		t := task{move: move.ID}
		step, seen := m.seen[move.ID]
		switch {
		case move.State != api.MoveRunning:
			if seen {
				delete(m.seen, move.ID)
				m.cfg.Logger.Info("a move ended", "move", move.ID, "state", move.State, "error", move.Error)
			}
		case m.busy[t] != nil:
		case step != move.Step && m.cfg.OnStep != nil:
			m.seen[move.ID] = move.Step
			m.launch(ctx, t, func() error { m.cfg.OnStep(ctx, move); return nil })
		default:
			m.seen[move.ID] = move.Step
			if next := v.next(move); next.record != nil {
				m.launch(ctx, t, func() error { return m.record(ctx, catalog.Command{Advance: next.record}) })
			} else if next.order != nil {
				m.launch(ctx, t, func() error { return m.send(ctx, *next.order) })
			}
		}
		if m.busy[t] != nil {
			gone = except(gone, move.From)
		}
	}
	if len(gone) > 0 {
		m.failed(ctx, m.record(ctx, catalog.Command{Unloaded: gone}))
	}
}

// startMoves waits for its records, since the next plan must count them. It reports whether it started any.
func (m *mover) startMoves(ctx context.Context, v *View, moves []catalog.StartMove) (started bool) {
	for _, move := range v.admitted(moves) {
		if !m.starts.Allow() || m.failed(ctx, m.record(ctx, catalog.Command{StartMove: &move})) {
			break
		}
		started = true
		attrs := []any{"partition", move.Partition, "reason", move.Reason}
		if move.From != 0 {
			attrs = append(attrs, "from", v.State.NameOf(move.From))
		}
		if move.To != 0 {
			attrs = append(attrs, "to", v.State.NameOf(move.To))
		}
		m.cfg.Logger.Info("moving a replica", attrs...)
	}
	return started
}

// doChores goes in batches, because a plan made while transfers are under way would count their leaders wrongly.
func (m *mover) doChores(ctx context.Context, chores []order) {
	for t := range m.busy {
		if t.move == 0 {
			return
		}
	}
	// At random, so that chores that keep failing do not starve the rest.
	rand.Shuffle(len(chores), func(i, j int) { chores[i], chores[j] = chores[j], chores[i] })
	for _, chore := range chores[:min(maxChores, len(chores))] {
		if t := (task{group: chore.Group}); m.busy[t] == nil {
			m.launch(ctx, t, func() error { return m.send(ctx, chore) })
		}
	}
}

// launch runs an action beside the loop, so that one slow partition holds up no other.
func (m *mover) launch(ctx context.Context, t task, action func() error) {
	over := make(chan struct{})
	m.busy[t] = over
	m.wg.Go(func() {
		m.failed(ctx, action())
		close(over)
		notify.Poke(m.wake)
	})
}

// failed pauses after an error. That is all it needs: the next round sees what took effect, and decides again.
func (m *mover) failed(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil {
		m.cfg.Logger.Debug("a balancing action failed", "error", err)
		notify.Sleep(ctx, failurePause)
	}
	return err != nil
}

func (m *mover) record(ctx context.Context, command catalog.Command) error {
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	_, err := m.cfg.Catalog.Do(ctx, command)
	return err
}

func (m *mover) send(ctx context.Context, o order) error {
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	// A deposed mover would only get in its successor's way. Safety does not rest on this, but on Change.IfIndex.
	if err := m.cfg.Catalog.Group().Confirm(ctx); err != nil {
		return err
	}
	_, err := m.callOrder(ctx, o.Leader.Node, o)
	return err
}
