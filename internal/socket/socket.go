// Package socket makes busy TCP connections cheaper.
//
// Go's runtime has a monitor thread that sleeps while the process is idle. An ordinary system call wakes it, and it then
// polls every 20 µs for some milliseconds. A process that is idle between messages so keeps it polling, which takes a
// tenth of its processor time. Calls on a non-blocking socket need no monitor, so here most of them leave it asleep.
package socket

import (
	"sync/atomic"
	"time"
)

// monitorDelay is the longest that the monitor is left asleep while the process works. It is what preempts goroutines, which
// it does after as long.
const monitorDelay = 10 * time.Millisecond

// Group is connections that share one wake-up of the monitor. Its zero value is ready, and it is safe for concurrent use.
type Group struct {
	// armed is set while a timer is pending, past which the monitor does not sleep.
	armed atomic.Bool
}

// quiet reports whether a call may leave the monitor asleep. If not, the call must wake it, and it then sees a new timer.
func (g *Group) quiet() bool {
	if g.armed.Load() {
		return true
	}
	if g.armed.CompareAndSwap(false, true) {
		time.AfterFunc(monitorDelay, func() { g.armed.Store(false) })
	}
	return false
}
