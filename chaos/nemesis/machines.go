package nemesis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/chaos/stage"
	"github.com/statenode/statenode/internal/sabotage/orders"
)

// order gives orders to some nodes, and waits until one of them reports a new event of a kind.
func (t *turn) order(names []string, kind orders.Kind, change func(*orders.Orders)) (by string, e orders.Event, undo func() error, err error) {
	l, before := t.loopback(), map[string]int{}
	for _, name := range names {
		events, err := l.Events(name, kind)
		if err != nil {
			return "", e, nil, err
		}
		before[name] = len(events)
	}
	if undo, err = l.Order(names, change); err != nil {
		return "", e, nil, err
	}
	err = t.await("the fault never fired", func(context.Context) error {
		for _, name := range names {
			if events, err := l.Events(name, kind); err != nil {
				return err
			} else if len(events) > before[name] {
				by, e = name, events[before[name]]
				return nil
			}
		}
		return fmt.Errorf("none of %v has reported an event of kind %q", names, kind)
	})
	return by, e, undo, err
}

// under runs during while some nodes have orders that have fired.
func (t *turn) under(names []string, kind orders.Kind, change func(*orders.Orders), during func() error) error {
	_, _, undo, err := t.order(names, kind, change)
	if err != nil {
		return err
	}
	return inOrder(during, undo)
}

func (t *turn) withDisk(victims []string, disk orders.Disk, during func() error) error {
	return t.under(victims, orders.FiredDisk, func(o *orders.Orders) { o.Disk = disk }, during)
}

func machineFaults() []Fault {
	disk := func(name string, size int, disk orders.Disk) Fault {
		return Fault{Name: name, place: onLoopback, breaks: size, nests: true, run: func(t *turn, during func() error) error {
			return t.withDisk(t.pick(size), disk, during)
		}}
	}
	clock := func(name string, offset time.Duration) Fault {
		return Fault{Name: name, place: onLoopback, run: func(t *turn, during func() error) error {
			return t.under(t.pick(1), orders.FiredClock, func(o *orders.Orders) { o.Clock = offset }, during)
		}}
	}
	bucket := func(fault orders.Bucket) Fault {
		return Fault{Name: "bucket-" + string(fault), place: onLoopback, run: func(t *turn, during func() error) error {
			return t.under(stage.Names(), orders.FiredBucket, func(o *orders.Orders) { o.Bucket = fault }, during)
		}}
	}
	return append(bySize("power-cut", onLoopback, powerCut),
		disk("disk-hung", 1, orders.DiskHung),
		disk("disk-low-majority", 3, orders.DiskLow),
		Fault{Name: "disk-full", place: onLoopback, breaks: 1, nests: true, run: diskFull},
		Fault{Name: "damage", place: onLoopback, breaks: 1, run: damage},
		clock("clock-ahead", time.Hour), clock("clock-behind", -time.Hour),
		bucket(orders.BucketDown), bucket(orders.BucketSlow), bucket(orders.BucketCut),
		Fault{Name: "transfers", place: onLoopback, gentle: true, run: func(t *turn, during func() error) error {
			return t.under(stage.Names(), orders.FiredTransfer, func(o *orders.Orders) { o.Abdicate = true }, func() error {
				return errors.Join(t.sleep(3*time.Second), during())
			})
		}},
	)
}

func powerCut(t *turn, victims []string, during func() error) error {
	return inOrder(func() error {
		return t.withDisk(victims, orders.DiskVolatile, func() error {
			return errors.Join(t.sleep(time.Second), t.Stage.Kill(t.ctx, victims...))
		})
	}, during, t.do(t.Stage.Start, victims...))
}

// diskFull restarts its victim afterwards, since a node whose log cannot be written ends itself.
func diskFull(t *turn, during func() error) error {
	victim := t.pick(1)
	if err := t.withDisk(victim, orders.DiskFull, during); err != nil {
		return err
	}
	t.loopback().Node(victim[0]).Reap()
	return t.Stage.Start(t.ctx, victim...)
}

// damage flips a byte in the middle of every file of one sort, and starts the node. Whether it then refuses to run or
// runs on, it must give no wrong answer. It is replaced afterwards.
func damage(t *turn, during func() error) error {
	victim := t.pick(1)[0]
	node := t.loopback().Node(victim)
	sorts := []string{"db/*.sst", "db/*.log", "db/MANIFEST-*", "db/FORMAT", "identity", "catalog/state", "catalog/raft.db", "cache/*"}
	first := t.rng.IntN(len(sorts))
	return inOrder(t.do(t.Stage.Kill, victim), func() error {
		for _, pattern := range slices.Concat(sorts[first:], sorts[:first]) {
			if flipped, err := flip(filepath.Join(node.DataDir(), pattern)); flipped || err != nil {
				return err
			}
		}
		return errors.New("the fault never fired: there is no file to damage")
	}, node.Start, func() error { return t.sleep(time.Second) }, during, func() error {
		node.Reap()
		return t.rejoin(victim)()
	})
}

func flip(pattern string) (flipped bool, err error) {
	paths, err := filepath.Glob(pattern)
	for _, path := range paths {
		if content, _ := os.ReadFile(path); len(content) > 0 {
			used := len(content)
			if filepath.Ext(path) == ".log" { // zeros are written ahead of a log
				used = len(bytes.TrimRight(content, "\x00"))
			}
			content[used/2] ^= 0x10
			flipped, err = true, errors.Join(err, os.WriteFile(path, content, 0o600))
		}
	}
	return flipped, err
}

// crashPoints returns a fault for each step of a move, an install, a snapshot and a receiver's commit.
func crashPoints() (faults []Fault) {
	points := []string{
		"unload/quiesced", "install/sending", "install/received", "install/switched", "commit/logged", "commit/delivered",
		"snapshot/pinned", "snapshot/chunk-stored", "snapshot/index-stored", "snapshot/manifest", "snapshot/manifest-stored", "snapshot/removing",
	}
	for _, step := range []api.MoveStep{api.StepLoad, api.StepAdd, api.StepCatchUp, api.StepPromote, api.StepTransfer, api.StepRemove, api.StepUnload} {
		points = append(points, "move/"+string(step))
	}
	for _, point := range points {
		faults = append(faults, Fault{Name: "crash@" + point, place: onLoopback, breaks: 1, run: func(t *turn, during func() error) error {
			return crashAt(t, point, during)
		}})
	}
	return append(faults, Fault{Name: "crash@move/undo", place: onLoopback, breaks: 2, run: crashAtUndo})
}

// crashAtUndo kills a move's target, and then the mover as it begins to take the move back.
func crashAtUndo(t *turn, during func() error) error {
	_, e, release, err := t.order(stage.Names(), orders.Halted, func(o *orders.Orders) { o.HaltAt = "move/" + string(api.StepAdd) })
	if err != nil {
		return err
	}
	t.Victims = append(t.Victims, e.To)
	if err := t.do(t.Stage.Kill, e.To)(); err != nil {
		return err
	}
	mover, _, _, err := t.order(t.spared(), orders.Halted, func(o *orders.Orders) { o.HaltAt = "move/" + string(api.StepUndo) })
	if err != nil {
		return err
	}
	t.Victims = append(t.Victims, mover)
	return inOrder(t.do(t.Stage.Kill, mover), release, during, t.do(t.Stage.Start, e.To, mover))
}

// crashAt kills the first node to reach a point. In a move that is the catalog's leader, and the victim may also be the
// source or the target.
func crashAt(t *turn, point string, during func() error) error {
	role := t.rng.IntN(3)
	by, e, undo, err := t.order(stage.Names(), orders.Halted, func(o *orders.Orders) { o.HaltAt = point })
	if err != nil {
		return err
	}
	victim := cmp.Or([]string{by, e.From, e.To}[role], by)
	t.Victims = append(t.Victims, victim)
	return inOrder(t.do(t.Stage.Kill, victim), undo, during, t.do(t.Stage.Start, victim))
}
