// Command bench builds statenode, etcd and NATS, runs three nodes of each in turn on loopback, and prints a Markdown
// table. It needs Linux, for the servers' CPU time and memory.
//
//	go -C bench run . -chart chart.svg     the table of targets: against etcd and NATS, failover, 10 million keys
//	go -C bench run . -workloads wide      every other operation, on a small input and a large one
//	go -C bench run . -workloads put,get   some workloads, or groups of them
//	go -C bench run . -list
//
// Where systems are compared, each gets a fresh cluster in every round, and they take turns to go first. All three sync
// each write on a majority. A request that fails, or returns the wrong thing, fails the run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	workloads, systems  []string
	rounds              int
	duration, warmUp    time.Duration
	large, keys, copyMB int
	dir                 string
	serveFlags          []string
}

// Every group of workloads belongs to one of two sets.
const tableSet, wideSet = "table", "wide"

func setOf(group string) string {
	if group == "compare" || group == "cluster" {
		return tableSet
	}
	return wideSet
}

// forGroup fills in the durations. A round of the table is long enough for statenode's flushes to be in it.
// The wide set has hundreds of rows, so each gets less time.
func (o options) forGroup(group string) options {
	if o.duration == 0 {
		if o.duration = 5 * time.Second; setOf(group) == wideSet {
			o.duration = 400 * time.Millisecond
		}
	}
	o.warmUp = o.duration / 4
	return o
}

func (w workload) answersTo(name string) bool {
	return name == w.name || name == w.group || name == setOf(w.group)
}

func allWorkloads(large int) []workload {
	return slices.Concat(comparisons(), clusterWorkloads(), stateWorkloads(large), snapshotWorkloads(large), bulkWorkloads(large), cliWorkloads(large), stressWorkloads())
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(progress)
	workloads := flags.String("workloads", tableSet, "sets, groups or workloads, by comma (see -list)")
	systems := flags.String("systems", "statenode,etcd,nats", "systems, by comma")
	flags.IntVar(&o.rounds, "rounds", 3, "rounds to take the median of")
	flags.DurationVar(&o.duration, "duration", 0, "length of one measurement, after a quarter of that to warm up (default 5s in the table, 400ms in the wide set)")
	flags.IntVar(&o.large, "large", 1_000_000, "keys or elements in the large inputs")
	flags.IntVar(&o.keys, "keys", 10_000_000, "keys that the scale workload loads; it needs about 2 KB of disk for each")
	flags.IntVar(&o.copyMB, "copy-mb", 1000, "megabytes of those keys at which it times snapshots, restores and moves")
	chart := flags.String("chart", "", "SVG `file` to draw the comparisons in")
	flags.StringVar(&o.dir, "dir", "", "`directory` on the disk to measure (default the temporary one)")
	serveFlags := flags.String("serve-flags", "", "more flags for statenode serve, such as --partitions=96")
	list := flags.Bool("list", false, "list the workloads")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if o.rounds < 1 || o.duration < 0 || o.large < 1 || o.keys < 1 || o.copyMB < 1 {
		return errors.New("-rounds, -duration, -large, -keys and -copy-mb must be above 0")
	}
	o.workloads, o.systems = strings.Split(*workloads, ","), strings.Split(*systems, ",")
	o.serveFlags = strings.Fields(*serveFlags)

	all := allWorkloads(o.large)
	if *list {
		for _, w := range all {
			fmt.Fprintf(out, "%-6s %-9s %s\n", setOf(w.group), w.group, w.name)
		}
		return nil
	}
	chosen, err := choose(all, o)
	if err != nil {
		return err
	}
	table, err := runRounds(ctx, chosen, o, progress)
	if err != nil {
		if table != nil {
			fmt.Fprint(progress, "\nThe run failed, so these figures are incomplete.\n")
			err = errors.Join(err, table.write(progress, o))
		}
		return err
	}
	if err := table.write(out, o); err != nil || *chart == "" {
		return err
	}
	return table.writeChart(*chart)
}

// choose returns the workloads that were asked for, each with the systems that were.
func choose(all []workload, o options) ([]workload, error) {
	for _, name := range o.systems {
		if _, ok := packages()[name]; !ok && name != statenodeName {
			return nil, fmt.Errorf("there is no system %q", name)
		}
	}
	for _, name := range o.workloads {
		if !slices.ContainsFunc(all, func(w workload) bool { return w.answersTo(name) }) {
			return nil, fmt.Errorf("there is no workload or group %q; see -list", name)
		}
	}
	var chosen []workload
	for _, w := range all {
		w.entries = slices.DeleteFunc(w.entries, func(e entry) bool { return !slices.Contains(o.systems, e.system) })
		if len(w.entries) > 0 && slices.ContainsFunc(o.workloads, w.answersTo) {
			chosen = append(chosen, w)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("none of those systems runs any of those workloads")
	}
	return chosen, nil
}
