// Package consensus runs Raft groups on hashicorp/raft, and is the only package that knows that library's ways.
//
// The library elects leaders, replicates the log and changes configurations. The rest is done here, because the
// library's own version is unsafe or can hang:
//
//   - Reads are confirmed by a round of voters sent after the read arrived (confirm.go). VerifyLeader counts
//     non-voters and old acknowledgements.
//   - A proposal's fate is read from the applied log (propose.go). Futures can hang at shutdown, and cannot tell a lost
//     entry from a committed one.
//   - The machine's own state is the snapshot, so the log is cut by bytes without one (logstore.go), and an install
//     stops Raft, switches the state and starts Raft again (install.go).
//   - Leadership is handed over, and elections are hurried, with TimeoutNow alone (election.go).
//
// A Machine stores a mark with its state: the index and term of the last entry applied, and the configuration then.
// The invariant that ties them together is that the log holds the entry at the mark.
//
// All exported methods are safe for concurrent use.
package consensus

import (
	"context"
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

var (
	// ErrNotLeader means that this replica cannot act as leader now. Nothing was or will be applied.
	ErrNotLeader = errors.New("not the leader")
	// ErrUnknown means that a proposal or a change may or may not take effect.
	ErrUnknown = errors.New("outcome unknown")
	// ErrConfigChanged means that the configuration is not the one that a Change was conditional on.
	ErrConfigChanged = errors.New("the configuration has changed")

	errNoReplica = errors.New("no such replica on this node")
)

// Machine is a group's state, which it keeps on disk by itself.
type Machine interface {
	// Mark returns the mark stored last, or nil if the machine is empty.
	Mark() []byte
	// Apply applies entries, of which there may be none, and returns a result for each. It stores mark atomically with
	// their effects, no less durably than the Log acts on a later Release. An error stops the node.
	Apply(entries [][]byte, mark []byte) ([]any, error)
	// Export calls send with the mark and contents of one immutable view.
	Export(ctx context.Context, send func(ctx context.Context, mark []byte, body func(io.Writer) error) error) error
	// Import reads what Export wrote, beside the present state. It may run beside any other method.
	Import(ctx context.Context, r io.Reader) (Staged, error)
}

// Staged is an imported state that is not yet in use.
type Staged interface {
	// Commit atomically and durably makes it the machine's state. No Apply runs meanwhile. An error stops the node.
	Commit(mark []byte) error
	// Abort discards it.
	Abort()
}

// Log stores a group's entries. They need be durable only once WaitSynced returns.
type Log interface {
	raft.LogStore
	WaitSynced()
	// Release gives up the entries before an index, which take so many bytes. It may delete them later, and a restart may
	// bring them back.
	Release(before uint64, bytes int64) error
}

// Stable durably stores a group's term and vote. Get returns nil for a missing key.
type Stable interface {
	Set(key, value []byte) error
	Get(key []byte) ([]byte, error)
}
