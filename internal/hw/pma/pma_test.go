package pma_test

import (
	"math"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/pma"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

type silentEndpoint struct{}

func (silentEndpoint) Receive(*fabric.Port, *fabric.Packet)             {}
func (silentEndpoint) PortChanged(*fabric.Port, fabric.Settings)        {}
func (silentEndpoint) Violated(*fabric.Port, *fabric.Packet, wire.Trap) {}
func (silentEndpoint) LinkFailing(*fabric.Port, wire.Trap)              {}

// manyWords is too many for PortCounters' 32 bits.
const manyWords = 1 << 40

// newNode returns an adapter whose port 1 has sent 3 packets to its port 2, which has sent 4 back.
func newNode() *fabric.Node {
	spec := fabric.PortSpec{Rate: ib.Rate{Width: 4, Speed: ib.QDR}}
	node := new(fabric.Network).NewNode(fabric.NodeSpec{Name: "hca", Ports: []fabric.PortSpec{spec, spec}})
	node.Endpoint = silentEndpoint{}
	fabric.Connect(node.Port(1), node.Port(2))
	fabric.Route{node.Port(1)}.Count(5, fabric.Traffic{Packets: 3, Words: manyWords})
	fabric.Route{node.Port(2)}.Count(9, fabric.Traffic{Packets: 4, Words: 40})
	return node
}

func request(method wire.Method, attr wire.Attribute, value wire.Record) *wire.MAD {
	m := wire.NewMAD(wire.ClassPerformance, method, attr, 0)
	wire.Pack(m[wire.CountersAt:], value)
	return m
}

// serve has the agent answer at port 2, and returns the attribute's bytes.
func serve(t *testing.T, node *fabric.Node, m *wire.MAD) []byte {
	t.Helper()
	if status := pma.Serve(node.Port(2), m); status != wire.StatusOK {
		t.Fatalf("%s got status %v", m.Describe(), status)
	}
	return m[wire.CountersAt:]
}

func TestPortSelect(t *testing.T) {
	for port, want := range map[ib.PortNum]uint64{0: 4, 1: 3, 2: 4, wire.AllPorts: 7} {
		m := request(wire.MethodGet, wire.AttrPortCounters, &wire.PortCounters{Port: port})
		got := wire.Unpack[wire.PortCounters](serve(t, newNode(), m))
		if got.Port != port || got.Values[ib.SentPackets] != want {
			t.Errorf("port %d gave %+v, want %d packets sent", port, got, want)
		}
	}
}

func TestOnlyTheExtendedCountersPass32Bits(t *testing.T) {
	node := newNode()
	m := request(wire.MethodGet, wire.AttrPortCounters, &wire.PortCounters{Port: 1})
	if got := wire.Unpack[wire.PortCounters](serve(t, node, m)); got.Values[ib.SentWords] != math.MaxUint32 {
		t.Errorf("PortCounters has %d words, and should saturate", got.Values[ib.SentWords])
	}
	m = request(wire.MethodGet, wire.AttrPortCountersExtended, &wire.PortCountersExtended{Port: 1})
	if got := wire.Unpack[wire.PortCountersExtended](serve(t, node, m)); got.Values[ib.SentWords] != manyWords {
		t.Errorf("PortCountersExtended has %d words", got.Values[ib.SentWords])
	}
}

func TestOnlyASetResetsAndOnlyWhatItSelects(t *testing.T) {
	for method, want := range map[wire.Method]uint64{wire.MethodGet: 3, wire.MethodSet: 0} {
		node := newNode()
		m := request(method, wire.AttrPortCounters, &wire.PortCounters{Port: 1, Select: 1 << ib.SentPackets})
		answer := wire.Unpack[wire.PortCounters](serve(t, node, m))
		one, two := node.Port(1).Counters(), node.Port(2).Counters()
		if answer.Values[ib.SentPackets] != want || one[ib.SentPackets] != want {
			t.Errorf("%v answered %v and left %v, want %d packets sent", method, answer.Values, one, want)
		}
		if one[ib.ReceivedPackets] != 4 || two[ib.SentPackets] != 4 {
			t.Errorf("%v changed other counters: %v and %v", method, one, two)
		}
	}
}

func TestClassPortInfoAdvertisesWhatIsServed(t *testing.T) {
	const allPortSelect, extendedWidth, xmitWait = 1 << 8, 1 << 9, 1 << 12
	m := wire.NewMAD(wire.ClassPerformance, wire.MethodGet, wire.AttrClassPortInfo, 0)
	info := wire.Unpack[wire.ClassPortInfo](serve(t, newNode(), m))
	if info.Version != 1 || info.Caps != allPortSelect|extendedWidth|xmitWait {
		t.Errorf("ClassPortInfo is %+v", info)
	}
}

func TestRefusalsHaveAStatusAndACause(t *testing.T) {
	const classVersionAt = 2
	newer := request(wire.MethodGet, wire.AttrPortCounters, new(wire.PortCounters))
	newer[classVersionAt] = 2
	for _, c := range []struct {
		mad    *wire.MAD
		status wire.Status
		cause  string
	}{
		{newer, wire.StatusBadVersion, "class version must be 1"},
		{request(wire.MethodGet, wire.AttrPortCounters, &wire.PortCounters{Port: 3}), wire.StatusBadValue, "port 3"},
		{request(wire.MethodSet, wire.AttrClassPortInfo, new(wire.Block)), wire.StatusBadAttribute, "cannot be set"},
		{request(wire.MethodGet, wire.AttrRcvDataSL, &wire.DataSL{Port: 3}), wire.StatusBadValue, "port 3"},
		{request(wire.MethodSet, wire.AttrPortSamplesControl, new(wire.Block)), wire.StatusBadAttribute, "no samples"},
		{samplesControl(3), wire.StatusBadValue, "port 3"},
		{samplesControl(wire.AllPorts), wire.StatusBadValue, "a tick of its own"},
		{request(wire.MethodGet, 0x77, new(wire.Block)), wire.StatusBadAttribute, "has only PortCounters"},
	} {
		node := newNode()
		status := pma.Serve(node.Port(1), c.mad)
		causes := node.Net.Causes.Entries()
		if status != c.status || len(causes) != 1 || !strings.Contains(causes[0].Text, c.cause) {
			t.Errorf("got %v and %v, want %v and %q", status, causes, c.status, c.cause)
		}
	}
}
