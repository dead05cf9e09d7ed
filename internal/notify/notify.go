// Package notify holds the small tools with which goroutines tell each other of change and progress. Zero values are
// ready to use, and all are safe for concurrent use.
package notify

import (
	"context"
	"sync/atomic"
	"time"
)

// Signal wakes any number of waiters. Take Wait's channel before looking at the state that it guards.
type Signal struct {
	ch atomic.Pointer[chan struct{}]
}

// Wait returns a channel that the next Broadcast closes.
func (s *Signal) Wait() <-chan struct{} {
	for {
		if ch := s.ch.Load(); ch != nil {
			return *ch
		}
		ch := make(chan struct{})
		if s.ch.CompareAndSwap(nil, &ch) {
			return ch
		}
	}
}

// Broadcast wakes the waiters. It costs next to nothing when there are none.
func (s *Signal) Broadcast() {
	if ch := s.ch.Swap(nil); ch != nil {
		close(*ch)
	}
}

// Until returns once done is true, looking again after each Broadcast, or with ctx's error.
func (s *Signal) Until(ctx context.Context, done func() bool) error {
	for !done() {
		changed := s.Wait()
		if done() {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Poke leaves a wake-up in a channel of capacity one, unless one is there.
func Poke(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Closed reports whether ch, to which nothing is sent, has been closed.
func Closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// UntilBeat returns the time to the clock's next multiple of period. Waking a process costs more than most chores do, so
// those that recur share their wake-ups by waiting for this. It skips a multiple that is very near, so that a timer that
// fires early by the clock does not beat twice.
func UntilBeat(period time.Duration) time.Duration {
	least := period / 10
	return least + period - (time.Duration(time.Now().UnixNano())+least)%period
}

// Meter lets a watchdog tell stuck work from none.
type Meter struct {
	begun, ended atomic.Uint64
}

// Begin marks the start of a piece of work.
func (m *Meter) Begin() { m.begun.Add(1) }

// End marks its end.
func (m *Meter) End() { m.ended.Add(1) }

// Progress reports whether work is under way, and how much has ended.
func (m *Meter) Progress() (busy bool, done uint64) {
	done = m.ended.Load()
	return m.begun.Load() > done, done
}
