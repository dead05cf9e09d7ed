// Package fsm is one partition's state machine: stores of every kind, TTL, history, receivers and idempotency keys.
//
// It is deterministic. It has no clock, randomness or network, and time arrives in log entries, so one log always gives
// the same bytes however it is cut into calls to Apply.
//
// One goroutine at a time calls Machine.Apply. All other methods are safe beside it.
//
// # Expiry
//
// The partition's clock is the greatest stamp so far. Every value, counter, item and field carries its write time, and
// whether it is live follows from that, its store's policy and the clock. Reads never depend on how far sweeps have got,
// and a change of TTL rewrites nothing.
//
// Ticks remove what is dead, a bounded amount each. They find it through two indexes: by write time for what was written
// under a store's TTL, and by deadline for what has its own. What was written with TTL off has no index. It all dies at
// one instant, a full TTL after the switch, and one pass over the store removes it then. Range deletes leave index keys
// behind, which are dropped when they fall due.
//
// A touch of a list or map changes only its head. When an element's old deadline comes, the sweep finds it alive and
// files it under the new one.
//
// # Format 1
//
// Numbers in keys are big-endian, with their width in brackets. Values are made of package wire's varints and bytes.
//
//	0x00                            the caller's mark; not part of Scan or Hash
//	H                               header: format, partition, version, clock and small counters
//	L                               part numbers sent, acknowledged and applied, for each other partition
//	R                               the revision, with each store's TTL policy
//	i period(8) hash(16)            what was done under an idempotency key, by 10-minute period
//	o target(1) number(8)           the outbox: a part's body
//	p home(1) receiver              the outcome of that receiver's latest part
//	r name                          a receiver: epoch, offset and its last commit
//	s store(8) a time(8) rest       index by write time of the record at "s store d rest"
//	s store(8) d key                a value or counter: a record
//	s store(8) d escaped 00 01      the head of a list or map; escaped is its key with FF after each 00
//	  ... generation(8) number(8)   a list item: a record
//	  ... generation(8) field       a map field: a record
//	s store(8) e time(8) rest       index by own deadline
//	s store(8) h version(8) n(4)    an event: time, type and entry
//	s store(8) p                    how far sweeps and the trimming of history have got
//
// A record is: whether it is indexed by write time, version (0 for an element), write time, own TTL or negated deadline,
// and then the value's bytes or the count. A log entry is: format, stamp, and a list of commands. The header and each log
// entry start with their format, and any other than 1 is refused.
package fsm
