package coordinator

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/fsm"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// A delivery holds parts up to these limits, and always at least one.
	deliveryParts = 256
	deliveryBytes = 1 << 20
	// ackDelay is how long a home's leader leaves parts to the request that made them. It also gathers acknowledgements.
	ackDelay = 50 * time.Millisecond
)

type laneID struct{ home, target int }

// lane carries one home's parts to one target, a delivery at a time. Parts that arrive meanwhile share the next.
//
// Any node may deliver, because a target applies each number once and in order. So the node that has a commit in hand
// sends its parts itself, with no further hop to the home and no results to pass back. Clients go to the home's leader,
// which makes that the node where a home's parts meet.
type lane struct {
	// applied is a part that the target is known to have applied, with all before it.
	applied ratchet

	mu sync.Mutex
	// parcels holds, by number, the parts whose requests are waiting here.
	parcels map[uint64]*parcel
}

type parcel struct {
	part    fsm.Part
	results []api.Result
}

// deliver returns once the target has applied part and all before it, and otherwise tries until ctx ends. A part without
// a Body is read from the outbox. The results are empty unless this node was the one to hear them.
func (d *Data) deliver(ctx context.Context, home int, part fsm.Part) ([]api.Result, error) {
	id := laneID{home, part.Target}
	l, own := d.lanes.get(id), &parcel{part: part}
	if len(part.Body) > 0 {
		l.add(own)
		defer l.remove(own)
	}
	err := l.applied.raise(ctx, part.Number, func(applied uint64) (uint64, error) {
		return d.advance(ctx, id, l, applied, part.Number)
	})
	if err != nil {
		return nil, api.Errorf(api.CodeUnavailable, "partition %d has not applied its part in time (%v)", part.Target, err)
	}
	return l.resultsOf(own), nil
}

// advance makes one delivery toward part number goal, or learns that none is needed. It returns how far the target is.
func (d *Data) advance(ctx context.Context, id laneID, l *lane, applied, goal uint64) (uint64, error) {
	parts := l.following(applied)
	if len(parts) == 0 {
		// The next part is not in hand. Usually another node has delivered it.
		reply, err := d.read(ctx, id.target, &fsm.Query{Kind: fsm.QueryOutcome, Home: id.home}, false)
		if applied = reply.Applied; err != nil || applied >= goal {
			return applied, err
		}
		parts = l.following(applied)
	}
	if len(parts) == 0 {
		reply, err := d.read(ctx, id.home, &fsm.Query{
			Kind: fsm.QueryOutbox, Part: fsm.PartID{Target: id.target, Number: applied}, Limit: deliveryParts, MaxBytes: deliveryBytes,
		}, false)
		if parts = reply.Parts; len(parts) == 0 {
			return applied, cmp.Or(err, lostPart(id, applied+1))
		}
	}
	reply, err := refusalOf(d.cfg.Router.Write(ctx, id.target, &fsm.Command{Kind: fsm.CommandDeliver, Parts: parts}))
	l.hear(reply.Outcomes)
	switch {
	case reply.Behind:
		var home fsm.Reply
		if home, err = d.status(ctx, id.home); err == nil {
			err = d.revise(ctx, id.target, home.Revision)
		}
	case err == nil && reply.Applied <= applied:
		err = lostPart(id, applied+1)
	}
	return reply.Applied, err
}

// lostPart is passing if the part was delivered and acknowledged between two reads, as the next try then finds.
func lostPart(id laneID, number uint64) error {
	return api.Errorf(api.CodeUnavailable, "partition %d waits for part %d, which partition %d does not hold", id.target, number, id.home)
}

func (l *lane) add(p *parcel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.parcels == nil {
		l.parcels = make(map[uint64]*parcel)
	}
	l.parcels[p.part.Number] = p
}

func (l *lane) remove(p *parcel) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.parcels, p.part.Number)
}

func (l *lane) resultsOf(p *parcel) []api.Result {
	l.mu.Lock()
	defer l.mu.Unlock()
	return p.results
}

// following returns the parts in hand that follow applied without a gap.
func (l *lane) following(applied uint64) (parts []fsm.Part) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for number, size := applied+1, 0; len(parts) < deliveryParts; number++ {
		p := l.parcels[number]
		if p == nil {
			break
		}
		if size += len(p.part.Body); size > deliveryBytes && len(parts) > 0 {
			break
		}
		parts = append(parts, p.part)
	}
	return parts
}

func (l *lane) hear(outcomes []fsm.Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, outcome := range outcomes {
		if p := l.parcels[outcome.Number]; p != nil {
			p.results = outcome.Results
		}
	}
}

// settle waits until each of a home's parts has been applied, with all before it, and returns an error for each.
func (d *Data) settle(ctx context.Context, home int, parts []fsm.PartID) []error {
	return fanOut(len(parts), func(i int) error {
		_, err := d.deliver(ctx, home, fsm.Part{PartID: parts[i]})
		return err
	})
}

// LeadPartition empties a partition's outbox until ctx ends with its leadership: it delivers the parts that a crash or a
// timeout left behind, and drops those that have been applied.
func (d *Data) LeadPartition(ctx context.Context, home int) {
	// The first read must see what earlier leaders committed. After it the local replica is as new as any.
	for confirmed := false; ctx.Err() == nil; {
		reply, err := d.read(ctx, home, &fsm.Query{Kind: fsm.QueryStatus}, confirmed)
		confirmed = err == nil
		if err == nil && len(reply.Pending) == 0 {
			_, _ = d.cfg.Router.Await(ctx, home, reply.Version) // on failure the loop reads again
		}
		if len(reply.Pending) == 0 {
			notify.Sleep(ctx, notify.UntilBeat(2*ackDelay)) // all partitions look together
			continue
		}
		if !notify.Sleep(ctx, ackDelay) {
			return
		}
		if err := d.acknowledge(ctx, home, reply.Pending); err != nil {
			d.cfg.Logger.Debug("parts are not yet acknowledged", "partition", home, "error", err)
		}
	}
}

// acknowledge drops the parts of the targets that answer, so that one that is down fills the outbox with only its own.
func (d *Data) acknowledge(ctx context.Context, home int, pending []fsm.PartID) error {
	try, cancel := context.WithTimeout(ctx, backgroundTry)
	defer cancel()
	var (
		acks   []fsm.PartID
		failed error
	)
	for i, err := range d.settle(try, home, pending) {
		if err == nil {
			acks = append(acks, pending[i])
		} else {
			failed = err
		}
	}
	if len(acks) > 0 {
		if d.cfg.Reached != nil {
			d.cfg.Reached(ctx, "commit/delivered")
		}
		if _, err := d.write(ctx, home, &fsm.Command{Kind: fsm.CommandAck, Acks: acks}); err != nil {
			return err
		}
	}
	return failed
}
