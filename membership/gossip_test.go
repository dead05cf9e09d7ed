package membership

import (
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statenode/statenode/internal/ident"
	"github.com/statenode/statenode/internal/notify"
	"github.com/statenode/statenode/internal/transport"
)

func TestStatusAndDepartureSpread(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nodes := w.cluster(3)
	a, b, c := nodes[0], nodes[1], nodes[2]
	changed := a.Changed()
	b.SetStatus(true, true)
	if m, _ := b.Member(b.id); !m.Stopping || !m.DiskLow {
		t.Fatalf("the node itself says %+v", m)
	}
	eventually(t, "the status arrives", func() bool { m, _ := a.Member(b.id); return m.Stopping && m.DiskLow })
	if !notify.Closed(changed) {
		t.Fatal("Changed did not fire")
	}

	before := time.Now()
	must(t, b.Close())
	c.crash()
	for _, gone := range []*node{b, c} {
		if m := a.awaitDead(gone); m.Name != gone.name || m.Peer != "127.0.0.1:1" || m.Since.Before(before) {
			t.Fatalf("got %+v", m)
		}
	}
	a.Forget(a.id)
	a.Forget(c.id)
	if _, listed := a.Member(c.id); listed || len(a.Members()) != 2 {
		t.Fatalf("members %+v", a.Members())
	}
	w.meet(a, c.start())
}

func TestNodesThatStartApartMeetWithoutSeeds(t *testing.T) {
	w := newWorld(t)
	nodes := w.cluster(3)
	w.disturb(nodes[0], transport.Fault{Cut: true})
	for _, n := range nodes {
		n.config.Bind = n.Addr()
		n.crash()
	}
	for _, n := range nodes {
		n.start()
	}
	w.meet(nodes[1:]...)
	nodes[1].awaitDead(nodes[0])
	w.disturb(nodes[0], transport.Fault{})
	w.meet(nodes...)
}

func TestNodesRestartOnEachOthersAddresses(t *testing.T) {
	for _, size := range []int{2, 3} {
		w := newWorld(t)
		nodes := w.cluster(size)
		for i, n := range nodes {
			n.config.Bind = nodes[(i+1)%size].Addr()
		}
		for _, n := range nodes {
			n.crash()
		}
		for _, n := range nodes {
			n.start()
		}
		w.meet(nodes...)
	}
}

func TestAnEarlierRunsDeathIsNotTheNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nodes := w.cluster(2)
	nodes[1].crash()
	w.meet(nodes[0], nodes[1].start())
	before, _ := nodes[0].Member(nodes[1].id)
	eventually(t, "memberlist buries the earlier run", func() bool { return nodes[0].list.NumMembers() == 2 })
	if after, _ := nodes[0].Member(nodes[1].id); after != before {
		t.Fatalf("%+v became %+v", before, after)
	}
}

func ids(members []Member) (all []ident.Node) {
	for _, m := range members {
		all = append(all, m.ID)
	}
	return all
}

func TestClustersNeverMerge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	left, right := w.cluster(2), w.cluster(2)
	right[0].crash()
	right[0].start(left...)
	bridge := w.node("bridge", 0).start(left[0], right[1])
	joined, err := bridge.Charter(w.ctx)
	must(t, err)
	w.awaitLog("it belongs to cluster")
	for _, nodes := range [][]*node{left, right} {
		if w.agree(nodes...).Cluster == joined.Cluster {
			nodes = append(nodes, bridge)
		}
		w.meet(nodes...)
		var want []ident.Node
		for _, n := range nodes {
			want = append(want, n.id)
		}
		slices.Sort(want)
		for _, n := range nodes {
			if got := ids(n.Members()); !slices.Equal(got, want) {
				t.Errorf("%s lists %v, want %v", n.name, got, want)
			}
		}
	}
}

func TestOnlyNodesWithTheSecretJoin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nodes := w.cluster(2)
	old, next := nodes[0].config.Secrets[0], []byte("the next secret")
	for _, step := range [][][]byte{{old, next}, {next, old}, {next}} {
		for _, n := range nodes {
			must(t, n.SetSecrets(step))
		}
	}
	wantError(t, nodes[0].SetSecrets(nil), "needs a restart")
	stale, plain, current := w.node("stale", 0), w.node("plain", 0), w.node("current", 0)
	plain.config.Secrets, current.config.Secrets = nil, [][]byte{next}
	for _, n := range []*node{stale, plain, current} {
		n.start(nodes[0])
	}
	w.meet(nodes[0], nodes[1], current)
	for _, n := range []*node{stale, plain} {
		w.awaitLog(`with the same secret" node=` + n.name)
		if notify.Closed(n.decided) || len(n.Members()) != 1 || len(nodes[0].Members()) != 3 {
			t.Errorf("%s got in", n.name)
		}
	}
}

func TestACopiedDirectoryIsReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	original := w.cluster(1)[0]
	twin := w.node(original.name, 0)
	must(t, os.RemoveAll(twin.dir))
	must(t, os.CopyFS(twin.dir, os.DirFS(original.dir)))
	twin.start(original)
	w.awaitLog("a copy of this data directory")
}

func TestClockOffset(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nodes := w.nodes(3)
	var steps [3]atomic.Int64
	for i, n := range nodes {
		n.config.Clock = func() time.Time { return time.Now().Add(time.Duration(steps[i].Load())) }
	}
	near := func(n *node, want time.Duration) bool { return (n.ClockOffset() - want).Abs() < time.Minute }
	steps[0].Store(int64(time.Hour))
	startAll(nodes)
	if c := w.agree(nodes...); time.Since(time.UnixMicro(c.Time)).Abs() > time.Minute {
		t.Errorf("the proposer's clock got into the charter: %v", time.UnixMicro(c.Time))
	}
	if !near(nodes[0], -time.Hour) || !near(nodes[1], 0) {
		t.Fatalf("offsets at founding: %v and %v", nodes[0].ClockOffset(), nodes[1].ClockOffset())
	}
	steps[0].Store(int64(-2 * time.Hour))
	if !near(nodes[0], 2*time.Hour) {
		t.Fatalf("after a step: %v", nodes[0].ClockOffset())
	}
	steps[1].Store(int64(-2 * time.Hour))
	eventually(t, "the majority has moved", func() bool { return near(nodes[0], 0) && near(nodes[2], -2*time.Hour) })
	must(t, nodes[1].Close())
	eventually(t, "the node is known to be dead", func() bool { m, _ := nodes[2].Member(nodes[1].id); return !m.Alive })
	if !near(nodes[0], 0) || !near(nodes[2], -2*time.Hour) {
		t.Fatalf("the two that are left lost track of the majority: %v and %v", nodes[0].ClockOffset(), nodes[2].ClockOffset())
	}
}

func TestMedianOffset(t *testing.T) {
	for _, c := range []struct {
		others     []int64
		ours, want int64
	}{
		{nil, 5, 0}, {[]int64{100}, 5, 0}, {[]int64{5}, 100, -95},
		{[]int64{10, 20}, 5, 5}, {[]int64{10, 20}, 15, 0}, {[]int64{10, 20}, 50, -30},
		{[]int64{10, 20, 30}, 5, 5}, {[]int64{10, 20, 30}, 25, 0}, {[]int64{10, 20, 30}, 50, -20},
		{[]int64{10, 20, 30, 40}, 5, 15}, {[]int64{10, 20, 30, 40}, 50, -20},
	} {
		if got := medianOffset(c.others, c.ours).Microseconds(); got != c.want {
			t.Errorf("%d among %v: got %d, want %d", c.ours, c.others, got, c.want)
		}
	}
}

func TestTheDeadAreBounded(t *testing.T) {
	r := newRoster(profile{ID: 1}, nil, time.Now(), nil)
	r.log = newWorld(t).node("n", 0).config.Logger
	const last = 2 * maxDead
	for id := ident.Node(2); id <= last; id++ {
		p := profile{ID: id, run: run{node: id}}
		r.observe(p, true)
		r.observe(p, false)
	}
	if _, listed := r.member(last); !listed || len(r.members()) != maxDead+1 || len(r.runs) != 0 {
		t.Fatalf("%d members and %d runs are kept", len(r.members()), len(r.runs))
	}
}

func TestHostNamesAreAdvertisedAndJoined(t *testing.T) {
	w := newWorld(t)
	a, b := w.node("a", 1), w.node("b", 0)
	a.config.Bind, a.config.Advertise, a.config.Zone = "localhost:0", "localhost", "zoné 1"
	b.config.PeerAddr, b.config.HTTPAddr = ":1", "[::]:2"
	a.start()
	w.meet(a, b.start(a))
	if m, _ := b.Member(a.id); m.Peer != "localhost:1" || m.HTTP != "localhost:2" || !strings.HasPrefix(m.Gossip, "localhost:") || m.Zone != "zoné 1" {
		t.Errorf("got %+v", m)
	}
	if m, _ := a.Member(b.id); m.Peer != "127.0.0.1:1" || m.HTTP != "127.0.0.1:2" {
		t.Errorf("got %+v", m)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	n := newWorld(t).node("n", 1)
	identity, err := OpenIdentity(n.dir, "")
	must(t, err)
	defer identity.Close()
	for want, spoil := range map[string]func(*Config){
		"in use":             func(c *Config) { c.Bind = taken.Addr().String() },
		"without a port":     func(c *Config) { c.Advertise = "localhost:7072" },
		"others can reach":   func(c *Config) { c.Advertise = "0.0.0.0" },
		"shorten them":       func(c *Config) { c.Zone = strings.Repeat("z", 512) },
		"UTF-8":              func(c *Config) { c.Zone = "\xff" },
		"--join":             func(c *Config) { c.Join = []string{"http://localhost:7072"} },
		"1 to 65535":         func(c *Config) { c.Join = []string{"localhost:70720"} },
		"--bootstrap-expect": func(c *Config) { c.BootstrapExpect = -1 },
	} {
		cfg := n.config
		cfg.Identity = identity
		spoil(&cfg)
		_, err := Start(cfg)
		wantError(t, err, want)
	}
}

func TestSeedAddresses(t *testing.T) {
	got, err := seedAddresses([]string{"n1", " n2:1 ", "", "::1", "[::1]", "[::1]:2"}, 7)
	if want := []string{"n1:7", "n2:1", "[::1]:7", "[::1]:7", "[::1]:2"}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestIsLoopback(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1:1": true, "127.9.9.9:0": true, "[::1]:1": true, "[::ffff:127.0.0.1]:1": true, "LocalHost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false, "": false,
	} {
		if IsLoopback(addr) != want {
			t.Errorf("%q: want %v", addr, want)
		}
	}
}
