package replica

import (
	"context"
	"errors"
	"io"

	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/consensus"
	"github.com/statenode/statenode/internal/storage"
	"github.com/statenode/statenode/snapshot"
)

// machine is a replica as its Raft group sees it.
type machine struct{ *Replica }

func (m machine) Mark() (mark []byte) {
	_ = m.use(func(d *data) { mark = d.machine.Mark() }) // the group is closed before the gate is
	return mark
}

func (m machine) Apply(entries [][]byte, mark []byte) ([]any, error) {
	var replies [][]fsm.Reply
	var failure error
	apply := (*fsm.Machine).Follow
	if m.proposing.Load() > 0 {
		apply = (*fsm.Machine).Apply
	}
	if err := m.use(func(d *data) { replies, failure = apply(d.machine, entries, mark) }); err != nil || failure != nil {
		return nil, errors.Join(err, failure)
	}
	m.applied.Broadcast()
	results := make([]any, len(replies))
	for i, r := range replies {
		ops := 0
		for j := range r {
			ops += len(r[j].Results)
		}
		m.host.load.add(ops, len(entries[i]))
		results[i] = r
	}
	return results, nil
}

func (m machine) Export(ctx context.Context, send func(context.Context, []byte, func(io.Writer) error) error) error {
	p, err := m.pin(ctx, (*snapshot.Gate[*data]).Hold)
	if err != nil {
		return err
	}
	defer p.Release()
	return send(p.Context(), p.View.Mark(), func(w io.Writer) error {
		m.reached(p.Context(), "install/sending")
		return snapshot.WriteStream(p.Context(), w, p.forInstall())
	})
}

func (m machine) Import(ctx context.Context, r io.Reader) (consensus.Staged, error) {
	space, err := m.host.cfg.DB.NewSpace()
	if err != nil {
		return nil, err
	}
	loader := space.NewLoader()
	defer loader.Abort()
	add := func(key, value []byte) error {
		if err := m.host.cfg.Room(); err != nil {
			return err
		}
		return loader.Add(key, value)
	}
	if err = snapshot.ReadStream(ctx, r, add); err == nil {
		err = loader.Finish()
	}
	if err != nil {
		return nil, errors.Join(err, space.Drop())
	}
	m.reached(ctx, "install/received")
	return staged{m.Replica, space}, nil
}

func (r *Replica) reached(ctx context.Context, point string) {
	if hook := r.host.cfg.Reached; hook != nil {
		hook(ctx, point)
	}
}

type staged struct {
	r     *Replica
	space storage.Space
}

func (s staged) Commit(mark []byte) error {
	r := s.r
	if err := fsm.SetMark(s.space, mark); err != nil {
		return err
	}
	m, err := fsm.Open(s.space, r.partition)
	if err != nil {
		return err
	}
	var failure error
	if err := r.use(func(old *data) {
		failure = r.host.cfg.DB.Switch(storage.Record{Partition: r.partition, Replica: r.id, Space: old.space}, s.space)
	}); err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	r.reached(r.ctx, "install/switched")
	old := r.gate.Swap(snapshot.NewGate(&data{s.space, m}))
	r.applied.Broadcast()
	r.wg.Go(func() { r.drop(r.quiesce(old).space) })
	return nil
}

func (s staged) Abort() { s.r.drop(s.space) }

// drop deletes a space that no record names. If it fails, the next start does it.
func (r *Replica) drop(space storage.Space) {
	if err := space.Drop(); err != nil {
		r.host.cfg.Logger.Warn("could not delete replaced data", "partition", r.partition, "error", err)
	}
}
