package coordinator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statenode/statenode/internal/catalog"
	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/snapshot"
)

const (
	uploaderPollInterval = 250 * time.Millisecond
	// snapshotRemovals is how many snapshots are removed from the bucket at once.
	snapshotRemovals = 2
)

// lead runs while this node leads the catalog. It gives each record that is not at rest a goroutine.
func (s *Snapshots) lead(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	if s.cfg.Bucket != nil {
		work.Go(func() { s.retain(ctx) })
		if s.cfg.Interval > 0 {
			work.Go(func() { s.takePeriodically(ctx) })
		}
	}
	// Work belongs to a phase, and is cancelled when the record leaves it.
	type task struct {
		id    string
		phase catalog.SnapshotPhase
	}
	tasks := map[task]context.CancelFunc{}
	removals := make(chan struct{}, snapshotRemovals)
	for {
		changed := s.cfg.Catalog.Changed()
		state := s.cfg.Catalog.State()
		for t, cancel := range tasks {
			if r, _ := state.Snapshot(t.id); r.Phase != t.phase {
				cancel()
				delete(tasks, t)
			}
		}
		for _, r := range state.Snapshots.List {
			if t := (task{r.ID, r.Phase}); tasks[t] == nil && r.Phase != catalog.SnapshotComplete && r.Phase != catalog.SnapshotCleared {
				phase, cancel := context.WithCancel(ctx)
				tasks[t] = cancel
				work.Go(func() { s.advance(phase, r, removals) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// advance takes a snapshot out of its phase, however many tries that needs.
func (s *Snapshots) advance(ctx context.Context, r catalog.Snapshot, removals chan struct{}) {
	if r.Phase == catalog.SnapshotFailed {
		s.cfg.Logger.Warn("snapshot failed", "snapshot", r.ID, "error", r.Error)
	}
	warned := false
	for delay := 100 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		var err error
		switch {
		case r.Phase == catalog.SnapshotUploading:
			err = s.supervise(ctx, r.ID)
		case s.cfg.Bucket == nil:
			err = errNoBucket()
		case r.Phase == catalog.SnapshotSealed:
			err = s.publish(ctx, r)
		default:
			err = s.clear(ctx, r, removals)
		}
		if err == nil || !notify.Sleep(ctx, delay) {
			return
		}
		if !warned && delay > time.Second {
			warned = true
			s.cfg.Logger.Warn("a snapshot is stuck; still trying", "snapshot", r.ID, "phase", r.Phase, "error", err)
		}
	}
}

// supervise waits for the uploads and seals the snapshot, or fails it when an upload can no longer end.
func (s *Snapshots) supervise(ctx context.Context, id string) error {
	watch := uploaderWatch{patience: s.cfg.UploaderSilence, silent: map[ident.Node]time.Time{}}
	tick := time.NewTicker(uploaderPollInterval)
	defer tick.Stop()
	for {
		changed := s.cfg.Catalog.Changed()
		state := s.cfg.Catalog.State()
		r, _ := state.Snapshot(id)
		if r.Phase != catalog.SnapshotUploading {
			return nil
		}
		if r.Done == len(r.Uploaders) {
			return s.seal(ctx, r.Manifest)
		}
		select {
		case <-changed:
			continue
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
		asked := time.Now()
		if failure := watch.lostUpload(state, r, s.poll(ctx, r), asked); failure != nil && ctx.Err() == nil {
			return s.record(ctx, catalog.SnapshotCommand{ID: id, Fail: failure})
		}
	}
}

// uploaderWatch keeps in silent when each node first failed to answer.
type uploaderWatch struct {
	patience time.Duration
	silent   map[ident.Node]time.Time
}

// lostUpload judges a poll that began at asked.
func (w uploaderWatch) lostUpload(state *catalog.State, r catalog.Snapshot, poll uploadPoll, asked time.Time) *catalog.FailSnapshot {
	for partition, node := range r.Uploaders {
		answer, answered := poll[node]
		_, uploading := answer.Bytes[partition]
		member, listed := state.Node(node)
		var why string
		switch {
		case node == 0 || uploading:
			delete(w.silent, node)
			continue
		case answered:
			why = "no longer holds its view of"
		case !listed || member.Removed: // Patience starts again with each leader of the catalog, and this node cannot return.
			why = "left the cluster while it uploaded"
		case w.silent[node].IsZero():
			w.silent[node] = asked
			continue
		case asked.Sub(w.silent[node]) < w.patience:
			continue
		default:
			why = "stopped answering while it uploaded"
		}
		return &catalog.FailSnapshot{Reason: fmt.Sprintf("node %s %s partition %d", state.NameOf(node), why, partition), Unless: &partition}
	}
	return nil
}

// seal commits the catalog to the manifest, if this node can see every object.
func (s *Snapshots) seal(ctx context.Context, m *snapshot.Manifest) error {
	c := catalog.SnapshotCommand{ID: m.ID, Enter: catalog.SnapshotSealed}
	if err := s.checkPresent(ctx, m); err != nil {
		if errors.Is(err, snapshot.ErrNotFound) {
			err = fmt.Errorf("%w; --snapshot-url must name storage that all nodes share", err)
		}
		c = catalog.SnapshotCommand{ID: m.ID, Fail: &catalog.FailSnapshot{Reason: failureReason(err)}}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return s.record(ctx, c)
}

func (s *Snapshots) checkPresent(ctx context.Context, m *snapshot.Manifest) error {
	if s.cfg.Bucket == nil {
		return errNoBucket()
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(uploadSlots)
	for partition, p := range m.Partitions {
		g.Go(func() error { return snapshot.CheckPresent(ctx, s.cfg.Bucket, m.ID, partition, p.Root) })
	}
	return g.Wait()
}

// failureReason makes an error fit for the catalog, whatever the object store put in it.
func failureReason(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), 1024)], "?")
}

func (s *Snapshots) publish(ctx context.Context, r catalog.Snapshot) error {
	if err := snapshot.WriteManifest(ctx, s.cfg.Bucket, r.Manifest); err != nil {
		return err
	}
	s.cfg.Logger.Info("snapshot complete", "snapshot", r.ID, "entries", r.Entries, "bytes", r.Bytes)
	return s.record(ctx, catalog.SnapshotCommand{ID: r.ID, Enter: catalog.SnapshotComplete})
}

// clear removes the objects of a snapshot that has failed or is being deleted, once its uploaders have stopped. What an
// unreachable one still writes goes when the failure's record expires.
func (s *Snapshots) clear(ctx context.Context, r catalog.Snapshot, removals chan struct{}) error {
	for _, answer := range s.poll(ctx, r) {
		if len(answer.Bytes) > 0 {
			return errors.New("an upload has not stopped yet")
		}
	}
	select {
	case removals <- struct{}{}:
		defer func() { <-removals }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := snapshot.Remove(ctx, s.cfg.Bucket, r.ID); err != nil {
		return err
	}
	if r.Phase == catalog.SnapshotDeleting {
		return s.record(ctx, catalog.SnapshotCommand{ID: r.ID, Forget: true})
	}
	return s.record(ctx, catalog.SnapshotCommand{ID: r.ID, Enter: catalog.SnapshotCleared})
}
