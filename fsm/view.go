package fsm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/storage"
	"github.com/statenode/statenode/internal/wire"
)

// Frozen is a partition's state that no longer changes, with TTL judged by its own clock. It is safe for concurrent use
// if its source is.
type Frozen struct {
	src   storage.Reader
	state state
}

// OpenFrozen reads the state in src, which holds the pairs that View.Scan gave. It reads two keys, which sort first.
func OpenFrozen(src storage.Reader) (*Frozen, error) {
	r := reader{src: src}
	if r.loadState(); r.err != nil {
		return nil, r.err
	}
	return &Frozen{src: src, state: r.state}, nil
}

// Read answers a query. If the source fails with an *api.Error, that is the reply's.
func (f *Frozen) Read(q *Query) Reply {
	r := reader{state: f.state, src: f.src}
	return r.query(q)
}

// With returns f over another source of the same pairs, such as one that is bound to a request's context.
func (f *Frozen) With(src storage.Reader) *Frozen { return &Frozen{src: src, state: f.state} }

// IsEntry reports whether a key that View.Scan gave holds a value, counter, list item or map field. One that has just
// expired counts until it is swept.
func (f *Frozen) IsEntry(key []byte) bool {
	if len(key) <= sectionLen || key[0] != tagStore || key[sectionLen-1] != sectionData {
		return false
	}
	p := f.state.revision.byID[binary.BigEndian.Uint64(key[1:])]
	return p != nil && !p.isHead(key)
}

// View is a machine's state at one instant. It is safe for concurrent use until Close.
type View struct {
	Frozen
	view *storage.View
	mark []byte
	info Info
}

// View pins the state as it is between two calls to Apply.
func (m *Machine) View() (*View, error) {
	view, r, err := m.pin()
	if err != nil {
		return nil, err
	}
	v := &View{Frozen: Frozen{src: view, state: r.state}, view: view, mark: r.get([]byte{tagMark}), info: r.info()}
	v.info.Partition = m.published.Load().partition
	if r.err != nil {
		return nil, errors.Join(r.err, view.Close())
	}
	return v, nil
}

func (r *reader) info() Info {
	info := Info{
		Version: r.version, Clock: r.clock, Revision: Revision{Number: r.revision.number},
		Sent: map[int]uint64{}, Acked: map[int]uint64{}, Applied: map[int]uint64{},
	}
	for _, p := range r.revision.policies {
		info.Revision.Stores = append(info.Revision.Stores, p.Store)
	}
	note := func(numbers map[int]uint64, partition int, number uint64) {
		if number > 0 {
			numbers[partition] = number
		}
	}
	for partition, l := range r.loadLinks() {
		note(info.Sent, partition, l.sent)
		note(info.Acked, partition, l.acked)
		note(info.Applied, partition, l.applied)
	}
	return info
}

// Mark returns the mark that goes with the state. The caller must not change it.
func (v *View) Mark() []byte { return v.mark }

// Info describes the state. The caller must not change its maps and slices.
func (v *View) Info() Info { return v.info }

// Close releases the view.
func (v *View) Close() error { return v.view.Close() }

// Scan visits every stored pair but the mark, in order. A pair holds only during its visit.
func (v *View) Scan(ctx context.Context, visit func(key, value []byte) error) error {
	r := reader{src: v.view}
	r.walk([]byte{tagMark + 1}, []byte{0xff}, forward, func(key, value []byte) bool {
		if r.fail(ctx.Err()); r.err == nil {
			r.fail(visit(key, value))
		}
		return true
	})
	return r.err
}

// Hash returns a digest, in hexadecimal, of all that Scan visits. Replicas that applied the same log have the same.
func (v *View) Hash(ctx context.Context) (string, error) {
	h := sha256.New()
	var buf []byte
	err := v.Scan(ctx, func(key, value []byte) error {
		buf = wire.AppendLen(wire.AppendBytes(buf[:0], key), len(value))
		h.Write(buf)
		h.Write(value)
		return nil
	})
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// Rebase turns a loaded snapshot into the state of a new cluster, once, before Open. Keys keep their versions and
// deadlines. New versions start above both the snapshot's and birth.Time, every receiver gets a fresh epoch, history is
// dropped, and part numbers start again with an empty outbox, so the caller must first have delivered every part. Equal
// arguments give equal states. It does not wait for the disk.
func Rebase(space storage.Space, birth Rebirth) error {
	t := txn{reader: reader{src: space}, batch: space.NewBatch()}
	defer t.batch.Reset()
	t.loadState()
	t.loadStores()
	t.version = max(t.version, uint64(max(birth.Time, 0)))
	t.newVersion()
	t.born, t.pausedUntil, t.outboxParts, t.outboxBytes = t.version, 0, 0, 0
	t.batch.Delete([]byte{tagLinks})
	t.batch.DeleteRange([]byte{tagOutbox}, []byte{tagOutcome + 1})
	for _, old := range t.receivers("") {
		t.saveReceiver(&receiver{Receiver: api.Receiver{Name: old.Name, Partition: old.Partition, Epoch: t.version, Offset: old.Offset}})
	}
	for _, p := range t.revision.policies {
		t.cutHistory(t.stores[p.ID])
	}
	if t.flush(); t.err == nil {
		t.fail(t.batch.Commit())
	}
	if t.err != nil {
		return fmt.Errorf("rebase a partition: %w", t.err)
	}
	return nil
}
