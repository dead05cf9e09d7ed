package consensus

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/statenode/statenode/internal/notify"
)

const (
	// entryOverhead stands for an entry's key and header, so that a log of tiny entries is bounded too.
	entryOverhead = 64
	recentBytes   = 512 << 10
	// maxTrimStep is how much is released at a time.
	maxTrimStep = 32 << 10
)

// logStore is the raft.LogStore. It knows each entry's size, so that the log is cut by bytes, and serves the newest
// entries from memory. The log never has gaps.
type logStore struct {
	Log
	// syncLater reports whether the sync of new entries may be left to whoever counts an acknowledgement.
	syncLater func() bool
	grew      notify.Signal
	// lastConfig is the index of the configuration that was stored last, or 0. Raft adopts one only after storing it.
	lastConfig atomic.Uint64

	mu    sync.Mutex
	first uint64
	// ends[i] is the bytes in the log up to and with entry first+i, counted from the arbitrary origin start.
	ends   []int64
	start  int64
	recent []*raft.Log // the log's tail
}

func entrySize(l *raft.Log) int64 { return int64(len(l.Data)) + entryOverhead }

func openLogStore(log Log) (*logStore, error) {
	first, err := log.FirstIndex()
	if err != nil {
		return nil, err
	}
	last, err := log.LastIndex()
	if err != nil {
		return nil, err
	}
	s := &logStore{Log: log, syncLater: func() bool { return false }}
	for i := first; i != 0 && i <= last; i++ {
		var l raft.Log
		if err := log.GetLog(i, &l); err != nil {
			return nil, fmt.Errorf("log entry %d is damaged: %w", i, err)
		}
		s.note(&l)
		s.evict(i)
	}
	return s, nil
}

// holds reports whether the log has the entry at m.
func (s *logStore) holds(m *mark) (bool, error) {
	var l raft.Log
	err := s.GetLog(m.index, &l)
	if errors.Is(err, raft.ErrLogNotFound) {
		return false, nil
	}
	return err == nil && l.Term == m.term, err
}

// align restores the invariant that the log holds the entry at the mark. A log without it was overtaken by an install, or
// by an apply just before a crash: it ends earlier, or its tail can never commit. It is replaced by a stand-in for that
// entry, which is never sent, because that would take the entry before it.
func (s *logStore) align(m *mark) error {
	if ok, err := s.holds(m); ok || err != nil || m.index == 0 {
		return err
	}
	if _, last := s.bounds(); last != 0 {
		// From the very start, or entries that were released could come back with a gap behind them.
		if err := s.DeleteRange(1, last); err != nil {
			return err
		}
	}
	return s.StoreLog(&raft.Log{Index: m.index, Term: m.term, Type: raft.LogNoop})
}

func (s *logStore) bounds() (first, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ends) == 0 {
		return 0, 0
	}
	return s.first, s.next() - 1
}

func (s *logStore) next() uint64 { return s.first + uint64(len(s.ends)) }

// offset returns the bytes before entry index, which lies in [first, next].
func (s *logStore) offset(index uint64) int64 {
	if index == s.first {
		return s.start
	}
	return s.ends[index-s.first-1]
}

func (s *logStore) note(l *raft.Log) {
	if len(s.ends) == 0 {
		s.first = l.Index
	}
	s.ends = append(s.ends, s.offset(s.next())+entrySize(l))
	s.recent = append(s.recent, l)
	if l.Type == raft.LogConfiguration {
		s.lastConfig.Store(l.Index)
	}
}

// evict shrinks the tail in memory, keeping all from entry keep on.
func (s *logStore) evict(keep uint64) {
	for len(s.recent) > 0 {
		oldest := s.recent[0].Index
		if oldest >= s.first && (oldest >= keep || s.offset(s.next())-s.offset(oldest) <= recentBytes) {
			return
		}
		s.recent[0], s.recent = nil, s.recent[1:]
	}
}

func (s *logStore) FirstIndex() (uint64, error) { first, _ := s.bounds(); return first, nil }
func (s *logStore) LastIndex() (uint64, error)  { _, last := s.bounds(); return last, nil }
func (s *logStore) StoreLog(l *raft.Log) error  { return s.StoreLogs([]*raft.Log{l}) }

func (s *logStore) GetLog(index uint64, l *raft.Log) error {
	s.mu.Lock()
	inLog := index >= s.first && index < s.next()
	if inLog && len(s.recent) > 0 && index >= s.recent[0].Index {
		*l = *s.recent[index-s.recent[0].Index]
		s.mu.Unlock()
		return nil
	}
	s.mu.Unlock()
	if !inLog {
		return raft.ErrLogNotFound
	}
	return s.Log.GetLog(index, l)
}

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	if _, last := s.bounds(); last != 0 && logs[0].Index != last+1 {
		return fmt.Errorf("entry %d does not follow the log's last, %d", logs[0].Index, last)
	}
	if err := s.Log.StoreLogs(logs); err != nil {
		return err
	}
	s.mu.Lock()
	for _, l := range logs {
		// A copy, because a leader's entry is part of a future that holds much else.
		s.note(&raft.Log{Index: l.Index, Term: l.Term, Type: l.Type, Data: l.Data})
	}
	s.mu.Unlock()
	s.grew.Broadcast()
	// A new configuration may leave this replica the only voter.
	if !s.syncLater() || slices.ContainsFunc(logs, func(l *raft.Log) bool { return l.Type == raft.LogConfiguration }) {
		s.WaitSynced()
	}
	return nil
}

// DeleteRange drops a tail, which is all that Raft asks for when it takes no snapshots.
func (s *logStore) DeleteRange(from, to uint64) error {
	if err := s.Log.DeleteRange(from, to); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = s.ends[:max(from, s.first)-s.first]
	s.recent = slices.DeleteFunc(s.recent, func(l *raft.Log) bool { return l.Index >= from })
	return nil
}

// trim drops the head of the log: what every member has (up to common), and more if the log is over budget. It keeps
// the entry at applied and all after it.
func (s *logStore) trim(applied, common uint64, budget int64) error {
	s.mu.Lock()
	first, keep := s.first, max(s.first, min(applied, common))
	if end := s.offset(s.next()); end-s.start > budget {
		over, _ := slices.BinarySearch(s.ends, end-budget*3/4)
		keep = max(keep, min(applied, first+uint64(over)))
	}
	if s.offset(keep)-s.start < min(maxTrimStep, budget/4) {
		keep = first
	}
	bytes := s.offset(keep) - s.start
	s.start, s.ends, s.first = s.offset(keep), s.ends[keep-first:], keep
	s.evict(applied)
	s.mu.Unlock()
	if keep == first {
		return nil
	}
	return s.Release(keep, bytes)
}

func (s *logStore) size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offset(s.next()) - s.start
}

// after returns the log's last index, and the bytes that follow an entry.
func (s *logStore) after(index uint64) (last uint64, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next() - 1, s.offset(s.next()) - s.offset(min(max(index+1, s.first), s.next()))
}
