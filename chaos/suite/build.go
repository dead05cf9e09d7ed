package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/statenode/statenode/chaos/cluster"
	"github.com/statenode/statenode/chaos/report"
)

// Plant is a bug that is built into a binary, and never into the source, to show that a check can fail.
type Plant struct {
	Name string
	// Script provokes the bug, and Check must then fail.
	Script []string
	Check  string
	// old, which occurs once in file, gives way to new.
	file, old, new string
}

// Plants returns the planted bugs.
func Plants() []Plant {
	return []Plant{{
		Name: "unload-without-quiescing", Script: []string{"calm"}, Check: "holds",
		file: "snapshot/gate.go", old: "\tcase <-time.After(patience):\n", new: "\tcase <-time.After(0):\n\t\treturn g.data\n",
	}, {
		Name: "acknowledge-before-sync", Script: []string{"power-cut-all", "power-cut-all", "power-cut-all"}, Check: "durable",
		file: "internal/storage/raftlog.go", old: "\t\t<-synced\n", new: "",
	}, {
		Name: "read-without-confirmation", Check: "linearizable",
		Script: []string{"partition-rejecting", "freeze", "partition-rejecting", "freeze", "partition-rejecting", "freeze", "partition-rejecting", "freeze"},
		file:   "internal/consensus/confirm.go", old: "\tif known < r.quorum() {\n", new: "\tif known < 0 {\n",
	}, {
		Name: "part-applied-twice", Script: []string{"transfers", "lose-replies", "crash@commit/delivered", "delay"}, Check: "receivers",
		file: "fsm/parts.go", old: "t.outcome(part.Home, body.receiver, part.Number))\n", new: "t.applyPart(&part, body))\n",
	}, {
		Name: "dropped-watch-event", Script: []string{"calm"}, Check: "watches",
		file: "internal/coordinator/watch_feed.go", old: "if bytes.HasPrefix(changes[i].Key, s.prefix) {", new: "if bytes.HasPrefix(changes[i].Key, s.prefix) && changes[i].Seq.Version%20 != 0 {",
	}}
}

// patch returns the path of the plant's file under a source tree, and its text with the bug in it.
func (p *Plant) patch(source string) (path, text string, err error) {
	path = filepath.Join(source, p.file)
	original, err := os.ReadFile(path)
	if n := strings.Count(string(original), p.old); err == nil && n != 1 {
		err = fmt.Errorf("the plant %s no longer applies: %s has %q %d times", p.Name, p.file, p.old, n)
	}
	return path, strings.Replace(string(original), p.old, p.new, 1), err
}

// Build compiles statenode with its fault hooks into dir, and with a planted bug unless that is nil.
func Build(ctx context.Context, dir string, race bool, plant *Plant) (binary string, err error) {
	flags := []string{"-tags=chaos"}
	if race {
		flags = append(flags, "-race")
	}
	if plant != nil {
		source, err := cluster.SourceDir(ctx)
		if err != nil {
			return "", err
		}
		path, text, err := plant.patch(source)
		if err != nil {
			return "", err
		}
		patched, overlay := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
		if err := errors.Join(os.WriteFile(patched, []byte(text), 0o600),
			report.WriteJSON(overlay, map[string]map[string]string{"Replace": {path: patched}})); err != nil {
			return "", err
		}
		flags = append(flags, "-overlay="+overlay)
	}
	return cluster.Build(ctx, dir, flags...)
}
