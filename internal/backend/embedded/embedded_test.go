package embedded

import (
	"errors"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newHost starts a fabric of two hosts with two adapters each, and returns node1.
func newHost(t *testing.T) Host {
	f := New(must(cluster.Start(t.Context(), must(topology.FatTree(2, 2)), cluster.Options{})))
	t.Cleanup(func() { f.Close() })
	return Host{Fabric: f, Name: "node1"}
}

func ignoreEvent(backend.Event) {}

// errorsOfEveryCall makes each call that needs the host to exist.
func errorsOfEveryCall(h Host) []error {
	_, _, listErr := h.Adapters()
	_, openErr := h.Open("hca0", ignoreEvent)
	_, idErr := h.NewID(rdmacm.SpaceTCP)
	_, agentErr := h.NewAgent("hca0", 1, mad.Registration{})
	return []error{listErr, openErr, idErr, agentErr}
}

func TestCloseListsAndEndsWhatWasLeftOpen(t *testing.T) {
	h := newHost(t)
	must(h.Open("hca0", ignoreEvent)).Close()
	must(h.NewID(rdmacm.SpaceTCP)).Close()
	must(h.NewAgent("hca0", 1, mad.Registration{})).Close()

	device := must(h.Open("hca1", ignoreEvent))
	device.Lock()
	must(device.NewPD())
	device.Unlock()
	id := must(h.NewID(rdmacm.SpaceTCP))
	if err := id.Listen(netip.MustParseAddrPort("0.0.0.0:7")); err != nil {
		t.Fatal(err)
	}
	agent := must(h.NewAgent("hca1", 1, mad.Registration{}))

	leaked := h.Fabric.Close()
	want := []string{
		"a MAD agent on node1/hca1",
		"a listener or connection at 0.0.0.0:7",
		"device node1/hca1, with [PD",
	}
	if len(leaked) != len(want) {
		t.Fatalf("the leaks are %q", leaked)
	}
	for i := range want {
		if !strings.HasPrefix(leaked[i], want[i]) {
			t.Errorf("leak %d is %q, and not %q", i, leaked[i], want[i])
		}
	}
	_, idErr := id.Events().Get(t.Context())
	_, agentErr := agent.Requests().Get(t.Context())
	for _, err := range append(errorsOfEveryCall(h), idErr, agentErr) {
		if !errors.Is(err, backend.ErrClosed) {
			t.Errorf("after Close, a call gives %v", err)
		}
	}
	device.Close()
	id.Close()
	agent.Close()
	if again := h.Fabric.Close(); again != nil {
		t.Errorf("closing it again gives %q", again)
	}
}

func TestWhatDoesNotExistIsNamedAndLeaksNothing(t *testing.T) {
	h := newHost(t)
	for _, err := range errorsOfEveryCall(Host{Fabric: h.Fabric, Name: "node9"}) {
		if err == nil || !strings.Contains(err.Error(), "node9") {
			t.Errorf("an unknown host gives %v", err)
		}
	}
	_, err := h.Open("hca9", ignoreEvent)
	if !errors.Is(err, syscall.ENODEV) || !strings.Contains(err.Error(), `["hca0" "hca1"]`) {
		t.Errorf("an unknown adapter gives %v", err)
	}
	if _, err := h.NewAgent("hca0", 9, mad.Registration{}); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("an unknown port gives %v", err)
	}
	if leaked := h.Fabric.Close(); leaked != nil {
		t.Errorf("the leaks are %q", leaked)
	}
}

func TestLookupGivesTheFirstPortOfAPlace(t *testing.T) {
	h := newHost(t)
	lookUp := func(name string) netip.Addr { return must(h.Lookup(t.Context(), name)) }
	if lookUp("node2") != lookUp("node2/hca0/1") || lookUp("node2") == lookUp("node2/hca1") {
		t.Errorf("node2 is %v, and its second adapter %v", lookUp("node2"), lookUp("node2/hca1"))
	}
	if got := lookUp("localhost").String(); got != "127.0.0.1" {
		t.Errorf("localhost is %v", got)
	}
	if _, err := h.Lookup(t.Context(), "switch1"); !errors.Is(err, syscall.EHOSTUNREACH) {
		t.Errorf("a switch gives %v", err)
	}
}

func TestRegionsHaveTheAddressesOfTheirMemory(t *testing.T) {
	device := must(newHost(t).Open("hca0", ignoreEvent))
	device.Lock()
	defer device.Unlock()
	pd := must(device.NewPD())
	start := func(memory []byte) uint64 {
		_, keys, err := pd.Register(memory, 0)
		if err != nil {
			t.Fatal(err)
		}
		return uint64(keys.Start)
	}
	memory := make([]byte, 64)
	first := start(memory)
	if first == 0 || first%8 != 0 || start(memory) != first || start(memory[3:]) != first+3 {
		t.Errorf("the memory is at %#x, and its fourth byte at %#x", first, start(memory[3:]))
	}
	if other := start(make([]byte, 64)); max(first, other)-min(first, other) < 64 {
		t.Errorf("the regions at %#x and %#x overlap", first, other)
	}
}
