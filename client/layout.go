package client

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statenode/statenode/api"
	"github.com/statenode/statenode/internal/notify"
)

const (
	// A busy client asks for the layout every refreshEvery, and after a failure as soon as refreshGap allows.
	refreshEvery = 3 * time.Second
	refreshGap   = 250 * time.Millisecond
	probeTimeout = time.Second
)

// node is one address.
type node struct {
	addr string
	// up is cleared by a failure, and set when the address answers as a node of the cluster.
	up atomic.Bool
	// name is what the node last called itself. Only discover uses it.
	name string

	lanes [classes]lane
}

// layout is an immutable guess at where things are. A wrong one costs a hop, since any node answers any request.
type layout struct {
	// cluster is the ID that requests carry, so that no other cluster takes them. It is empty at first.
	cluster string
	// nodes holds the given addresses, and then the advertised ones.
	nodes []*node
	// partitions is empty until the cluster has answered.
	partitions []placement
	aligns     map[string]api.Align
}

type placement struct {
	// leader is nil if it has no known address.
	leader     *node
	leaderless bool
}

// partition returns that of a key, or anyPartition if the store is not known.
func (l *layout) partition(store string, key []byte) int {
	align, ok := l.aligns[store]
	if !ok || len(l.partitions) == 0 {
		return anyPartition
	}
	return align.Partition(key, len(l.partitions))
}

// route picks the node for a key, and reports whether its partition was last seen without a leader.
func (c *core) route(store string, key []byte, avoid *node) (n *node, leaderless bool) {
	l := c.layout.Load()
	partition := l.partition(store, key)
	if partition == anyPartition {
		notify.Poke(c.refresh)
		return c.pick(partition, avoid), false
	}
	p := l.partitions[partition]
	return c.pick(partition, avoid), p.leaderless
}

// pick returns the partition's leader if it can be reached, else any node that can, else the next given address.
func (c *core) pick(partition int, avoid *node) *node {
	if !c.used.Load() {
		c.used.Store(true)
	}
	l := c.layout.Load()
	if partition >= 0 && partition < len(l.partitions) {
		if n := l.partitions[partition].leader; n != nil && n != avoid && n.up.Load() {
			return n
		}
	}
	start := c.spread
	if avoid != nil {
		start = slices.Index(l.nodes, avoid) + 1
	}
	for i := range l.nodes {
		if n := l.nodes[(start+i)%len(l.nodes)]; n != avoid && n.up.Load() {
			return n
		}
	}
	n := c.seeds[start%len(c.seeds)]
	if c.pinned {
		n.up.Store(true) // Nothing else would ever bring it back.
	}
	return n
}

// suspect keeps calls away from n until it has answered a probe.
func (c *core) suspect(n *node) {
	n.up.Store(false)
	notify.Poke(c.refresh)
}

// discover keeps the layout fresh while the client is in use.
func (c *core) discover() {
	ticker := time.NewTicker(refreshEvery)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.refresh:
		case <-ticker.C:
			if !c.used.Load() {
				continue
			}
		}
		c.used.Store(false)
		c.learn()
		notify.Sleep(c.ctx, refreshGap)
	}
}

func (c *core) probe(n *node, path string, out any) bool {
	_, err := c.sendJSON(c.ctx, n, &request{method: http.MethodGet, path: path, timeout: probeTimeout, probe: true}, out)
	return err == nil
}

// ask returns the view of the first node that has a quorum, or else of the first that answers. The client keeps to its
// cluster while any node of it answers. If none does, as after a restore, it takes the one at the given addresses.
func (c *core) ask(l *layout) (source *node, view api.Cluster) {
	var up, down []*node
	for _, n := range l.nodes {
		if n.up.Load() {
			up = append(up, n)
		} else {
			down = append(down, n)
		}
	}
	cluster := l.cluster
	for _, n := range append(up, down...) {
		var answer api.Cluster
		answered := c.probe(n, "/v1/cluster", &answer) && answer.ID != ""
		if answered && cluster == "" {
			cluster = answer.ID
		}
		n.name = answer.Node
		n.up.Store(answered && answer.ID == cluster)
		switch {
		case !answered:
		case answer.ID != cluster:
			if source == nil && slices.Contains(c.seeds, n) {
				source, view = n, answer
			}
		case answer.Health != api.HealthUnavailable:
			return n, answer
		case view.ID != cluster:
			source, view = n, answer
		}
	}
	return source, view
}

// learn replaces the layout. An advertised address is used only after it has answered as a node of this cluster: from
// outside a container network it may lead nowhere, or to something else.
func (c *core) learn() {
	old := c.layout.Load()
	source, view := c.ask(old)
	if source == nil {
		return
	}
	source.up.Store(true)
	next := layout{cluster: view.ID, nodes: slices.Clone(c.seeds), aligns: old.aligns}
	var list storeList
	if c.probe(source, "/v1/stores", &list) {
		next.aligns = make(map[string]api.Align, len(list.Stores))
		for _, store := range list.Stores {
			next.aligns[store.Name] = store.Align
		}
	}
	for _, info := range view.Nodes {
		same := func(n *node) bool { return n.addr == info.HTTP }
		if info.HTTP == "" || info.State == api.NodeDead || info.State == api.NodeStopping || slices.ContainsFunc(next.nodes, same) {
			continue
		}
		n := &node{addr: info.HTTP}
		if i := slices.IndexFunc(old.nodes, same); i >= 0 {
			n = old.nodes[i]
		}
		next.nodes = append(next.nodes, n)
	}
	c.publish(next, &view)

	var probes sync.WaitGroup
	for _, n := range next.nodes {
		if !n.up.Load() || n.name == "" {
			probes.Go(func() {
				var answer api.Cluster
				n.up.Store(c.probe(n, "/v1/cluster", &answer) && answer.ID == view.ID)
				n.name = answer.Node
			})
		}
	}
	probes.Wait()
	c.publish(next, &view)
}

// publish gives each partition the first working address of its leader.
func (c *core) publish(l layout, view *api.Cluster) {
	byName := map[string]*node{}
	for _, n := range slices.Backward(l.nodes) {
		if n.name != "" && n.up.Load() {
			byName[n.name] = n
		}
	}
	l.partitions = make([]placement, len(view.Partitions))
	for i, p := range view.Partitions {
		l.partitions[i] = placement{leader: byName[p.Leader], leaderless: p.Leader == ""}
		if p.Leader == "" && c.used.Load() {
			notify.Poke(c.refresh)
		}
	}
	c.layout.Store(&l)
}
