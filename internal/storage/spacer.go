package storage

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Syncs are syncSpacing apart while each covers busyAppends on average. A lull ends that at once, and ampleAppends
// are worth a sync at any time.
const (
	syncSpacing  = 500 * time.Microsecond
	busyAppends  = 2
	lull         = 100 * time.Millisecond
	ampleAppends = 2 * busyAppends
	maxYields    = 8
)

// syncSpacer keeps syncs of the write-ahead log apart while many groups are writing, so that more of them share each. A
// sync costs as much processor time as several appends. A few writers never wait.
type syncSpacer struct {
	appends atomic.Int64 // since the last sync

	mu     sync.Mutex
	synced time.Time
	// mean is a moving average of appends per sync.
	mean float64
}

// gather lets the goroutines that are about to append go first. A request to many groups wakes the appender with its first
// entry, and the rest would wait for a second sync.
func (s *syncSpacer) gather() {
	if !s.busy(time.Now()) {
		return
	}
	for seen, i := int64(0), 0; seen != s.appends.Load() && i < maxYields; i++ {
		seen = s.appends.Load()
		runtime.Gosched()
	}
}

// interval is called after each sync, and returns how long the next must wait.
func (s *syncSpacer) interval(now time.Time) time.Duration {
	s.mu.Lock()
	if now.Sub(s.synced) >= lull {
		s.mean = 0
	}
	s.synced, s.mean = now, (7*s.mean+float64(s.appends.Swap(0)))/8
	s.mu.Unlock()
	if !s.busy(now) {
		return 0
	}
	return syncSpacing
}

func (s *syncSpacer) busy(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mean >= busyAppends && now.Sub(s.synced) < lull
}

// Busy reports whether the last few syncs were recent, and each shared by several appends.
func (db *DB) Busy() bool { return db.spacer.busy(time.Now()) }
