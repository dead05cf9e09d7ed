package node

import (
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
)

// Patience is counted in looks, not read from a clock, so that a process that was frozen does not blame its parts.
const (
	lookInterval = 250 * time.Millisecond
	diskPatience = int(4 * time.Second / lookInterval)
	// The cache waits for an object store, whose stalls it ends by itself within 10 s.
	cachePatience = int(30 * time.Second / lookInterval)
)

// part is something that can be stuck.
type part struct {
	name     string
	progress func() (busy bool, done uint64)
	patience int
}

// stall counts the looks for which a part has been busy with done unchanged.
type stall struct {
	done  uint64
	looks int
}

// stalls follows parts from one look to the next.
type stalls map[string]stall

// look returns the stalls now, and the parts that are out of patience.
func (before stalls) look(parts []part) (now stalls, stuck []part) {
	now = stalls{}
	for _, p := range parts {
		if busy, done := p.progress(); busy {
			s := stall{done: done}
			if last, ok := before[p.name]; ok && last.done == done {
				s.looks = last.looks + 1
			}
			if now[p.name] = s; s.looks >= p.patience {
				stuck = append(stuck, p)
			}
		}
	}
	return now, stuck
}

func (n *Node) parts(s *services) []part {
	parts := []part{{"log syncs", n.db.SyncProgress, diskPatience}}
	for _, g := range s.groups.Groups() {
		if busy, _ := g.ApplyProgress(); busy {
			name := "applies of the catalog"
			if group := g.Status().Group; group != ident.Catalog {
				name = fmt.Sprintf("applies of partition %d", group)
			}
			parts = append(parts, part{name, g.ApplyProgress, diskPatience})
		}
	}
	if n.library != nil {
		parts = append(parts, part{"the snapshot cache", n.library.Cache().Progress, cachePatience})
	}
	return parts
}

// watch runs the watchdog. Whatever touches the disk has a goroutine of its own, so a hung disk cannot blind it.
func (n *Node) watch(s *services) {
	n.every(func() {
		for n.measureDisk(); n.health.diskLow.Load() && notify.Sleep(n.running, lowDiskInterval); {
			n.measureDisk()
		}
	})
	n.every(func() {
		var err error
		if !n.health.diskLow.Load() {
			err = n.db.ReclaimLarge(n.running, time.Now())
		} else if !n.health.diskFull.Load() {
			err = n.db.Reclaim(n.running)
		}
		if err != nil && n.running.Err() == nil {
			n.log.Warn("could not reclaim disk space", "error", err)
		}
	})
	n.every(func() {
		if n.unfit() {
			n.handOver(n.running, s)
		}
	})
	var seen stalls
	n.every(func() {
		var stuck []part
		seen, stuck = seen.look(n.parts(s))
		n.reportStuck(stuck)
		n.gatherLowDisks()
	})
}

func (n *Node) every(look func()) {
	n.wg.Go(func() {
		for look(); notify.Sleep(n.running, notify.UntilBeat(lookInterval)); {
			look()
		}
	})
}

func (n *Node) reportStuck(stuck []part) {
	h := &n.health
	h.diskStuck.Store(slices.ContainsFunc(stuck, func(p part) bool { return p.patience == diskPatience }))
	if len(stuck) == 0 {
		if h.stuck.Swap(nil) != nil {
			n.log.Info("the node is making progress again")
		}
		return
	}
	names := make([]string, len(stuck))
	for i, p := range stuck {
		names[i] = p.name
	}
	err := fmt.Errorf("no progress in %s", strings.Join(names, ", "))
	if h.stuck.Swap(&err) == nil {
		var dump strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&dump, 1) // a Builder cannot fail
		n.log.Error("the node is stuck", "error", err, "goroutines", dump.String())
	}
}
