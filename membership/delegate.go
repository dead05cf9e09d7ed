package membership

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/memberlist"
)

const (
	probeInterval  = 300 * time.Millisecond
	gossipInterval = 100 * time.Millisecond
	leaveTimeout   = 250 * time.Millisecond
	// buryAfter is when memberlist forgets a dead run.
	buryAfter = 15 * time.Second
	// exchangeTimeout bounds connecting to a node, and then trading state with it.
	exchangeTimeout = 2 * time.Second
)

func (g *Gossip) listConfig() *memberlist.Config {
	d := delegate{g}
	return &memberlist.Config{
		Name:      g.run.String(),
		Transport: g.net,
		Logger:    slog.NewLogLogger(g.cfg.Logger.Handler(), slog.LevelDebug), // it reports every failed probe as an error
		Delegate:  d, Events: d, Alive: d, Ping: d,

		ProtocolVersion:      memberlist.ProtocolVersionMax,
		Keyring:              g.keyring,
		GossipVerifyIncoming: true,
		GossipVerifyOutgoing: true,

		// A silent node is dead after two to three seconds in a small cluster.
		ProbeInterval:           probeInterval,
		ProbeTimeout:            probeInterval / 2,
		IndirectChecks:          3,
		SuspicionMult:           6,
		SuspicionMaxTimeoutMult: 2,
		// Shutdown neither ends nor waits for a probe in flight, so it must not be stretched beyond probeInterval.
		AwarenessMaxMultiplier: 1,

		GossipInterval:      gossipInterval,
		GossipNodes:         3,
		RetransmitMult:      4,
		GossipToTheDeadTime: buryAfter,
		PushPullInterval:    5 * time.Second,
		TCPTimeout:          exchangeTimeout,

		UDPBufferSize:      1400 - labelSize,
		HandoffQueueDepth:  1024,
		QueueCheckInterval: time.Minute,
	}
}

// delegate receives memberlist's callbacks.
type delegate struct{ g *Gossip }

func (d delegate) NodeMeta(int) []byte             { return d.g.roster.own().encode() }
func (d delegate) NotifyMsg([]byte)                {}
func (d delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (d delegate) NotifyJoin(n *memberlist.Node)   { d.observe(n, true) }
func (d delegate) NotifyUpdate(n *memberlist.Node) { d.observe(n, true) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.observe(n, false) }

func (d delegate) observe(n *memberlist.Node, alive bool) {
	if p, err := decodeProfile(n); err == nil {
		d.g.roster.observe(p, alive)
	}
}

// NotifyAlive keeps out news of other clusters that a node without one passes on.
func (d delegate) NotifyAlive(n *memberlist.Node) error {
	p, err := decodeProfile(n)
	if err == nil && strangers(p.Cluster, d.g.roster.own().Cluster) {
		err = fmt.Errorf("it belongs to cluster %s", p.Cluster)
	}
	return err
}

func (d delegate) LocalState(bool) []byte {
	n := d.g.board.read()
	n.Clock = d.g.cfg.Clock().UnixMicro()
	b, err := json.Marshal(n)
	if err != nil {
		d.g.cfg.Logger.Error("cannot encode the founding state", "error", err)
		return nil
	}
	return b
}

func (d delegate) MergeRemoteState(b []byte, _ bool) {
	if n, err := decodeNote(b); err == nil && n.Run.node != d.g.run.node {
		d.g.roster.setClock(n.Run, n.Clock-time.Since(d.g.started).Microseconds(), true)
		d.g.board.receive(n)
	}
}

func (d delegate) AckPayload() []byte { return binary.AppendVarint(nil, d.g.cfg.Clock().UnixMicro()) }

// NotifyPingComplete ties the other clock to our monotonic one, so that a step of our wall clock needs no new ping.
func (d delegate) NotifyPingComplete(n *memberlist.Node, rtt time.Duration, payload []byte) {
	var of run
	clock, size := binary.Varint(payload)
	if size <= 0 || of.UnmarshalText([]byte(n.Name)) != nil {
		return
	}
	if of.node == d.g.run.node && !d.g.sawTwin.Swap(true) {
		d.g.cfg.Logger.Error("another running node has a copy of this data directory; stop it and empty its directory, or data may be lost",
			"address", n.Address())
	}
	d.g.roster.setClock(of, clock-(time.Since(d.g.started)-rtt/2).Microseconds(), false)
}
