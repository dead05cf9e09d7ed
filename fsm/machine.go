package fsm

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/statenode/statenode/internal/storage"
)

// limits shape what a log does to the state, so all replicas must have the same.
type limits struct {
	// sweepWork bounds one tick and prefixEvents the events of one prefix delete, in units of a small record.
	sweepWork, prefixEvents int
	// A full outbox or table of idempotency keys refuses new entries; the last one admitted may pass the limit.
	outboxParts, outboxBytes, memoBytes int64
}

func defaultLimits() limits {
	return limits{sweepWork: 1000, prefixEvents: 50_000, outboxParts: 16_384, outboxBytes: 64 << 20, memoBytes: 1 << 30}
}

// Machine is a partition's state in a storage.Space. It holds no resources of its own.
type Machine struct {
	space storage.Space
	live  storage.Reader // space, boxed once

	// commits is odd from just before a batch is committed until published describes it. A reader that sees one even
	// value before and after its reads knows that they and published agree.
	commits   atomic.Uint64
	published atomic.Pointer[published]

	// The rest belongs to Apply.
	txn      txn
	encoded  [][]byte
	commands []Command
}

// published is the state after an Apply. It never changes.
type published struct {
	state
	mark []byte
	due  int64
}

// Open returns the machine whose state is in space, which may be empty. It writes nothing.
func Open(space storage.Space, partition int) (*Machine, error) {
	m := &Machine{space: space, live: space}
	t := &m.txn
	t.batch, t.limits = space.NewBatch(), defaultLimits()
	t.src = t.batch
	defer t.release()
	t.loadState()
	t.loadStores()
	mark := t.get([]byte{tagMark})
	if t.partition != partition && t.partition >= 0 {
		t.fail(fmt.Errorf("the state is that of partition %d", t.partition))
	} else if partition < 0 || partition >= maxPartitions {
		t.fail(fmt.Errorf("a cluster has at most %d partitions", maxPartitions))
	}
	if t.err != nil {
		return nil, fmt.Errorf("open partition %d: %w", partition, t.err)
	}
	t.partition = partition
	m.published.Store(&published{state: t.state, mark: mark, due: t.nextDue()})
	return m, nil
}

// SetMark stores the mark of a space that is fresh or just loaded, before Open. It does not wait for the disk.
func SetMark(space storage.Space, mark []byte) error {
	batch := space.NewBatch()
	defer batch.Reset()
	batch.Set([]byte{tagMark}, mark)
	return batch.Commit()
}

// Mark returns the mark of the last Apply or SetMark. The caller must not change it.
func (m *Machine) Mark() []byte { return m.published.Load().mark }

// Version returns the partition's version.
func (m *Machine) Version() uint64 { return m.published.Load().version }

// Clock returns the greatest stamp so far.
func (m *Machine) Clock() int64 { return m.published.Load().clock }

// NextDue returns when the leader should next log a Tick, or 0 for never. It stays in the past while work is left.
func (m *Machine) NextDue() int64 { return m.published.Load().due }

// Apply applies log entries and stores mark with their effects, in one batch that is not synced. It returns a reply for
// each command of each entry, and may keep parts of the entries, which must not change. A bad command gets a reply with an
// error. An error from Apply means a broken disk or an entry that cannot be read: nothing was stored, and every later call
// fails too.
func (m *Machine) Apply(entries [][]byte, mark []byte) ([][]Reply, error) {
	m.txn.results = nil
	replies, err := m.apply(entries, mark)
	m.txn.results = nil
	return replies, err
}

// Follow is Apply for entries whose replies nobody waits for. Their results are blank, as the next call reuses their memory.
func (m *Machine) Follow(entries [][]byte, mark []byte) ([][]Reply, error) {
	replies, err := m.apply(entries, mark)
	m.txn.results = recycle(m.txn.results)
	return replies, err
}

func (m *Machine) apply(entries [][]byte, mark []byte) ([][]Reply, error) {
	t := &m.txn
	if t.err != nil {
		return nil, t.err
	}
	defer m.reset()
	replies, stamps := m.decode(entries)
	defer t.release()

	commands := m.commands
	for i := 0; i < len(stamps) && t.err == nil; i++ {
		t.clock = max(t.clock, stamps[i], longAgo)
		t.forget()
		for j := range replies[i] {
			reply := &replies[i][j]
			*reply = t.run(&commands[j])
			reply.Version, reply.Revision = t.version, t.revision.number
		}
		commands = commands[len(replies[i]):]
	}
	if len(entries) > 0 {
		t.flush()
	}
	t.batch.Set([]byte{tagMark}, mark)
	if t.err == nil {
		m.commits.Add(1)
		t.fail(t.batch.Commit())
	}
	if t.err != nil {
		return nil, t.err
	}
	m.published.Store(&published{state: t.state, mark: bytes.Clone(mark), due: t.nextDue()})
	m.commits.Add(1)
	return replies, nil
}

// decode fills m.commands, and returns each entry's stamp and room for its replies. A malformed command is left zero.
func (m *Machine) decode(entries [][]byte) (replies [][]Reply, stamps []int64) {
	replies, stamps = make([][]Reply, len(entries)), make([]int64, len(entries))
	for i, entry := range entries {
		start := len(m.encoded)
		stamp, encoded, err := decodeEntry(entry, m.encoded)
		if err != nil {
			m.txn.fail(err)
			return nil, nil
		}
		m.encoded, stamps[i], replies[i] = encoded, stamp, make([]Reply, len(encoded)-start)
	}
	m.commands = slices.Grow(m.commands, len(m.encoded))[:len(m.encoded)]
	for i, data := range m.encoded {
		if c := &m.commands[i]; c.decode(data, &m.txn.ops) != nil {
			*c = Command{}
		}
	}
	return replies, stamps
}

// reset empties the buffers of one Apply, so that they pin no entries, and keeps those of a usual size.
func (m *Machine) reset() {
	m.encoded, m.commands = recycle(m.encoded), recycle(m.commands)
}

func recycle[T any](buf []T) []T {
	if cap(buf) > 2048 {
		return nil
	}
	clear(buf)
	return buf[:0]
}

// Read tries so many operations so many times on the live state, because pinning it makes the storage's buffer spill. More
// would seldom fit between two commits.
const maxUnpinnedOps, unpinnedTries = 128, 4

// Read answers a query from the state between two calls to Apply.
func (m *Machine) Read(q *Query) Reply {
	if (q.Kind == QueryCommit || q.Kind == QueryBatch || q.Kind == QueryStatus) && len(q.Ops) <= maxUnpinnedOps {
		for range unpinnedTries {
			commits := m.commits.Load()
			if commits%2 == 1 {
				runtime.Gosched()
				continue
			}
			r := reader{state: m.published.Load().state, src: m.live}
			if reply := r.query(q); m.commits.Load() == commits {
				return reply
			}
		}
	}
	view, r, err := m.pin()
	if err != nil {
		return Reply{Err: asError(err)}
	}
	reply := r.query(q)
	if err := view.Close(); err != nil {
		return Reply{Err: asError(err)}
	}
	return reply
}

// pin returns a view and a reader of it.
func (m *Machine) pin() (*storage.View, reader, error) {
	commits := m.commits.Load()
	r := reader{state: m.published.Load().state}
	view, err := m.space.View()
	if err != nil {
		return nil, r, err
	}
	if r.src = view; commits%2 == 1 || m.commits.Load() != commits {
		r.loadState()
	}
	return view, r, nil
}
