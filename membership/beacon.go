package membership

import (
	"net/netip"
	"time"

	"github.com/statenode/statenode/internal/notify"
)

// A wiped node may know no member of its old cluster: it was the first and has no --join, or all that it names were
// wiped too. The members still know its address, but for seconds they believe it alive and have no reason to call. So
// they send beacons all the time, and a node listens for one before it founds anything.
const (
	beaconInterval = 100 * time.Millisecond
	listenTime     = 5 * beaconInterval / 2
	// A lone founder has only its own ears, so it also waits for the calls of members that have restarted.
	loneListenTime = 2*roundInterval + beaconInterval
)

func (g *Gossip) sendBeacons() {
	for notify.Sleep(g.ctx, notify.UntilBeat(beaconInterval)) {
		if g.roster.own().Cluster == 0 {
			continue
		}
		for _, e := range sample(g.roster.all(g.roster.listed)) {
			if e.ID != g.run.node && e.addr.IsValid() {
				g.net.send(e.ID, e.addr, nil)
			}
		}
	}
}

// lookOut calls back whoever sends a beacon, until founding is over. A beacon is not authenticated, but the call is.
func (g *Gossip) lookOut() {
	wait := listenTime
	if picksPort(g.cfg.Bind) {
		wait = 0 // nobody can remember this address
	} else if g.cfg.BootstrapExpect == 1 {
		wait = loneListenTime
	}
	listened := time.After(wait - time.Since(g.started))
	answer := func(addr netip.AddrPort) { _ = g.exchange([]netip.AddrPort{addr}) } // if it is real, another will come
	for !notify.Closed(g.decided) {
		select {
		case addr := <-g.net.beacons:
			answer(addr)
			notify.Sleep(g.ctx, beaconInterval/2)
		case <-listened:
			if len(g.net.beacons) > 0 {
				answer(<-g.net.beacons)
			}
			g.board.post(func(n *note) { n.Looked = true })
		case <-g.decided:
		}
	}
}
