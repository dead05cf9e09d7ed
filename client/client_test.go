package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statenode/statenode/api"
)

func TestLinksNoServerCode(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	const module = "github.com/statenode/statenode/"
	allowed := []string{module + "client", module + "api", module + "internal/wire", module + "internal/notify", module + "internal/socket"}
	packages := strings.Fields(string(out))
	for _, p := range packages {
		if !slices.Contains(allowed, p) && !strings.HasPrefix(p, "github.com/go-json-experiment/json") {
			t.Errorf("importing the client links %s", p)
		}
	}
	if !slices.Contains(packages, module+"api") {
		t.Errorf("the list %q lacks a known import", packages)
	}
}

func TestNewChecksItsArguments(t *testing.T) {
	for _, addrs := range [][]string{{"a:1"}, {" a:1 ", "https://b/"}, {"http://[::1]:7070"}} {
		connect(t, addrs)
	}
	for _, addrs := range [][]string{nil, {""}, {"host"}, {":1"}, {"a:b"}, {"ftp://a:1"}, {"a:1/v1"}, {"http://u:p@a:1"}, {"http://a:1", "https://b:1"}} {
		if _, err := New(addrs); err == nil {
			t.Errorf("%q was accepted", addrs)
		}
	}
	for _, option := range []Option{WithTLS(&tls.Config{}), WithToken("secret\n"), WithTimeout(0), WithRetry(-1)} {
		if _, err := New([]string{"http://a:1"}, option); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}

func TestWhatIsRepeated(t *testing.T) {
	put := func(ctx context.Context, c *Client) error { _, err := c.Put(ctx, "s", "k", nil); return err }
	get := func(ctx context.Context, c *Client) error { _, err := c.Get(ctx, "s", "k"); return err }
	commit := func(ctx context.Context, c *Client) error { _, err := c.Commit(ctx, AddOp("s", "k", 1)); return err }
	keyed := func(ctx context.Context, c *Client) error { return put(ctx, c.Idempotent("once")) }
	received := func(ctx context.Context, c *Client) error {
		_, err := (&Receiver{client: c, state: api.Receiver{Name: "r", Epoch: 1}}).Commit(ctx, 1, AddOp("s", "k", 1))
		return err
	}
	const broken, proxy = "broken", "proxy"
	for name, test := range map[string]struct {
		call     func(context.Context, *Client) error
		failures []api.Code
		requests int
		want     error
	}{
		"refused write":         {put, []api.Code{api.CodeUnavailable, api.CodeStopping, api.CodeOverloaded, api.CodeDiskFull}, 5, nil},
		"rejected write":        {put, []api.Code{api.CodeVersionMismatch}, 1, ErrVersionMismatch},
		"unknown write":         {put, []api.Code{api.CodeOutcomeUnknown}, 1, ErrOutcomeUnknown},
		"internal failure":      {put, []api.Code{api.CodeInternal}, 1, ErrOutcomeUnknown},
		"broken write":          {put, []api.Code{broken}, 1, ErrOutcomeUnknown},
		"write through a proxy": {put, []api.Code{proxy}, 1, ErrOutcomeUnknown},
		"broken commit":         {commit, []api.Code{api.CodeStopping, broken}, 2, ErrOutcomeUnknown},
		"broken read":           {get, []api.Code{broken, proxy}, 3, nil},
		"write with a key":      {keyed, []api.Code{broken, api.CodeOutcomeUnknown}, 3, nil},
		"receiver":              {received, []api.Code{broken, api.CodeOutcomeUnknown}, 3, nil},
		"fenced":                {received, []api.Code{api.CodeFenced}, 1, ErrFenced},
		"fenced after a loss":   {received, []api.Code{broken, api.CodeFenced}, 2, ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			f := startFake(t, func(n int, w http.ResponseWriter, _ *http.Request, _ *api.Request) bool {
				switch {
				case n >= len(test.failures):
					return false
				case test.failures[n] == broken:
					return hangUp()
				case test.failures[n] == proxy:
					http.Error(w, "<html>", http.StatusServiceUnavailable)
					return true
				}
				return refuse(w, test.failures[n])
			})
			err := test.call(t.Context(), f.connect(t))
			if !errors.Is(err, test.want) || errors.Is(err, ErrUnavailable) || len(f.requests()) != test.requests {
				t.Fatalf("got %v after %d requests, want %v after %d", err, len(f.requests()), test.want, test.requests)
			}
		})
	}
}

func TestRefusalsDoNotHideAnEarlierLoss(t *testing.T) {
	f := startFake(t, func(n int, w http.ResponseWriter, _ *http.Request, _ *api.Request) bool {
		return n == 0 && hangUp() || refuse(w, api.CodeUnavailable)
	})
	_, err := f.connect(t, WithRetry(50*time.Millisecond)).Idempotent("once").Put(t.Context(), "s", "k", nil)
	if !errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, ErrUnavailable) {
		t.Fatal(err)
	}
}

func TestAWriteThatWasNeverSentGoesElsewhere(t *testing.T) {
	f := startFake(t, nil)
	c := connect(t, []string{deadAddr, f.addr}, WithoutDiscovery())
	c.spread = 0
	if _, err := c.Put(t.Context(), "s", "k", nil); err != nil {
		t.Fatal(err)
	}
	if _, err := connect(t, []string{deadAddr}, WithRetry(0)).Put(t.Context(), "s", "k", nil); !errors.Is(err, ErrUnavailable) {
		t.Fatal(err)
	}
}

func TestBatchRepeatsOnlyRefusedOperationsAndKeepsTheirOrder(t *testing.T) {
	f := startFake(t, func(n int, w http.ResponseWriter, _ *http.Request, q *api.Request) bool {
		switch n {
		case 0:
			return answer(w, q, map[int]api.Code{
				0: api.CodeOverloaded, 1: api.CodeUnavailable, 2: api.CodeOutcomeUnknown, 4: api.CodeUnavailable, 5: api.CodeWrongKind,
			})
		case 1:
			return answer(w, q, map[int]api.Code{1: api.CodeUnavailable})
		}
		return hangUp()
	})
	var ops []Op
	for _, key := range strings.Split("abcade", "") {
		ops = append(ops, AddOp("s", key, 1))
	}
	results, err := f.connect(t).Batch(t.Context(), ops...)
	if err != nil {
		t.Fatal(err)
	}
	f.wantRequests(t, "a,b,c,a,d,e", "b,d", "d")
	for i, want := range []error{ErrOverloaded, nil, ErrOutcomeUnknown, nil, ErrOutcomeUnknown, ErrWrongKind} {
		if got := results[i].Err; got == nil != (want == nil) || got != nil && (!errors.Is(got, want) || *got.OpIndex != i) {
			t.Errorf("operation %d: got %v, want %v", i, got, want)
		}
	}
}

func TestBatchWithAKeyIsRepeatedWhole(t *testing.T) {
	f := startFake(t, func(n int, w http.ResponseWriter, _ *http.Request, q *api.Request) bool {
		return n == 0 && answer(w, q, map[int]api.Code{1: api.CodeOutcomeUnknown})
	})
	results, err := f.connect(t).Idempotent("once").Batch(t.Context(), AddOp("s", "a", 1), AddOp("s", "b", 1))
	if err != nil || string(results[1].Value) != "b" {
		t.Fatal(results, err)
	}
	f.wantRequests(t, "a,b", "a,b")
}

func TestViews(t *testing.T) {
	queries := make(chan string, 1)
	f := startFake(t, func(_ int, _ http.ResponseWriter, r *http.Request, _ *api.Request) bool {
		queries <- r.URL.RawQuery + " " + r.Header.Get("Idempotency-Key")
		return false
	})
	c := f.connect(t)
	for _, test := range []struct {
		view *Client
		op   Op
		want string
	}{
		{c.Stale(), GetOp("s", "k"), "timeout=5s&consistency=stale "},
		{c.Stale(), PutOp("s", "k", nil), "timeout=5s "},
		{c.At("a&b"), GetOp("s", "k"), "timeout=5s&snapshot=a%26b "},
		{c.Idempotent("once"), DeleteOp("s", "k"), "timeout=5s once"},
		{c, GetOp("s", "k"), "timeout=5s "},
	} {
		if _, err := test.view.Do(t.Context(), test.op); err != nil {
			t.Fatal(err)
		}
		if got := <-queries; got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
	_, emptyID := c.At("").Get(t.Context(), "s", "k")
	for _, err := range []error{emptyID, c.At("x").Delete(t.Context(), "s", "k"), c.Idempotent("a\r\nb").Delete(t.Context(), "s", "k"),
		c.Delete(t.Context(), "s", "k", Keep(1)), c.DeleteStore(t.Context(), "s/keys/k")} {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
	c.Close()
	if _, err := c.Stale().Get(t.Context(), "s", "k"); !errors.Is(err, ErrClosed) {
		t.Error(err)
	}
}

func TestTLSAndToken(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			refuse(w, api.CodeUnauthorized)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trusted := &tls.Config{RootCAs: x509.NewCertPool()}
	trusted.RootCAs.AddCert(server.Certificate())
	try := func(options ...Option) error {
		options = append(options, WithoutDiscovery(), WithRetry(time.Hour))
		return connect(t, []string{server.Listener.Addr().String()}, options...).SetBalancer(t.Context(), true)
	}
	if err := try(WithTLS(trusted), WithToken("right")); err != nil {
		t.Error(err)
	}
	if err := try(WithTLS(trusted), WithToken("wrong")); !errors.Is(err, ErrUnauthorized) {
		t.Error(err)
	}
	if err := try(WithTLS(&tls.Config{RootCAs: x509.NewCertPool()})); !errors.As(err, new(*tls.CertificateVerificationError)) || errors.Is(err, ErrOutcomeUnknown) {
		t.Error(err)
	}
	if err := try(); !strings.Contains(fmt.Sprint(err), "https") {
		t.Error(err)
	}
}

// describe makes the nodes a cluster in which node i, advertised at advertised[i], leads partition i.
func describe(id string, nodes []*fakeNode, advertised ...string) {
	view := api.Cluster{ID: id, Health: api.HealthOK}
	for i, addr := range advertised {
		name := fmt.Sprint("n", i)
		view.Nodes = append(view.Nodes, api.NodeInfo{Name: name, HTTP: addr, State: api.NodeServing})
		view.Partitions = append(view.Partitions, api.PartitionInfo{ID: i, Leader: name})
	}
	for i, f := range nodes {
		f.mu.Lock()
		f.view = view
		f.view.Node = fmt.Sprint("n", i)
		f.mu.Unlock()
	}
}

func keyOn(partition, partitions int) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint(i); (api.Align{}).Partition([]byte(key), partitions) == partition {
			return key
		}
	}
}

// reaches reads a key of the partition and reports whether f got the request.
func reaches(t *testing.T, c *Client, f *fakeNode, partition, partitions int) bool {
	t.Helper()
	before := len(f.requests())
	if _, err := c.Get(t.Context(), "s", keyOn(partition, partitions)); err != nil {
		t.Fatal(err)
	}
	return len(f.requests()) > before
}

func TestGoesToLeadersThatAnswerForTheSameCluster(t *testing.T) {
	seed, leader, stranger := startFake(t, nil), startFake(t, nil), startFake(t, nil)
	describe("ours", []*fakeNode{seed, leader}, seed.addr, leader.addr, deadAddr, stranger.addr)
	describe("theirs", []*fakeNode{stranger}, stranger.addr)
	stranger.view.Node = "n3"
	c := connect(t, []string{seed.addr}, WithRetry(0))
	eventually(t, "each key goes to its leader", func() bool { return reaches(t, c, leader, 1, 4) && reaches(t, c, seed, 0, 4) })
	for partition := range 4 {
		if reaches(t, c, stranger, partition, 4) {
			t.Fatal("a request went to another cluster")
		}
	}
}

func TestOutlivesTheGivenAddress(t *testing.T) {
	seed, other := startFake(t, nil), startFake(t, nil)
	describe("ours", []*fakeNode{seed, other}, seed.addr, other.addr)
	c := connect(t, []string{seed.addr})
	eventually(t, "the second node is known", func() bool { return reaches(t, c, other, 1, 2) })
	seed.down.Store(true)
	if !reaches(t, c, other, 0, 2) {
		t.Fatal("the request did not go to the node that is left")
	}
}

func TestKeepsToItsClusterUntilThatIsGone(t *testing.T) {
	seed, other := startFake(t, nil), startFake(t, nil)
	describe("old", []*fakeNode{seed, other}, seed.addr, other.addr)
	c := connect(t, []string{seed.addr})
	eventually(t, "the second node is known", func() bool { return reaches(t, c, other, 1, 2) })
	describe("new", []*fakeNode{seed}, seed.addr)
	if reaches(t, c, seed, 0, 2) {
		t.Fatal("a request went to the cluster that took over the given address")
	}
	other.down.Store(true)
	if !reaches(t, c, seed, 0, 2) {
		t.Fatal("the client did not follow its address to the new cluster")
	}
}

func TestMatchesGivenAddressesToLeadersFromOutsideTheirNetwork(t *testing.T) {
	nodes := []*fakeNode{startFake(t, nil), startFake(t, nil)}
	describe("ours", nodes, deadAddr, deadAddr)
	c := connect(t, []string{nodes[0].addr, nodes[1].addr}, WithRetry(0))
	eventually(t, "each key goes to its leader", func() bool { return reaches(t, c, nodes[0], 0, 2) && reaches(t, c, nodes[1], 1, 2) })
}
