package pma_test

import (
	"math"
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func samplesControl(port ib.PortNum) *wire.MAD {
	return request(wire.MethodGet, wire.AttrPortSamplesControl, &wire.SamplesControl{Port: port})
}

func TestDataBySLIsSummedAndSaturates(t *testing.T) {
	for _, c := range []struct {
		attr wire.Attribute
		port ib.PortNum
		want wire.WordsBySL
	}{
		{wire.AttrXmitDataSL, 1, wire.WordsBySL{5: math.MaxUint32}},
		{wire.AttrRcvDataSL, 1, wire.WordsBySL{9: 40}},
		{wire.AttrXmitDataSL, 0, wire.WordsBySL{9: 40}},
		{wire.AttrRcvDataSL, wire.AllPorts, wire.WordsBySL{5: math.MaxUint32, 9: 40}},
	} {
		m := request(wire.MethodGet, c.attr, &wire.DataSL{Port: c.port, Select: 0xffff})
		if got := wire.Unpack[wire.DataSL](serve(t, newNode(), m)); got.Words != c.want {
			t.Errorf("%s for port %d gave %v, want %v", m.Describe(), c.port, got.Words, c.want)
		}
	}
}

func TestASetResetsOnlyTheSelectedSLsOfOneDirection(t *testing.T) {
	node := newNode()
	port := node.Port(1)
	fabric.Route{port}.Count(9, fabric.Traffic{Packets: 1, Words: 7})
	m := request(wire.MethodSet, wire.AttrXmitDataSL, &wire.DataSL{Port: 1, Select: 1 << 9})
	answer := wire.Unpack[wire.DataSL](serve(t, node, m))
	sent, received := port.DataBySL(fabric.Sent), port.DataBySL(fabric.Received)
	if answer.Words[9] != 0 || sent != (wire.WordsBySL{5: manyWords}) || received[9] != 40 {
		t.Errorf("it answered %v, and left %v sent and %v received", answer.Words, sent, received)
	}
	if total := port.Counters()[ib.SentWords]; total != manyWords+7 {
		t.Errorf("PortXmitData became %d", total)
	}
}

func TestSamplesControlGivesTheTick(t *testing.T) {
	got := wire.Unpack[wire.SamplesControl](serve(t, newNode(), samplesControl(1)))
	if want := (wire.SamplesControl{Port: 1, Tick: 3}); got != want { // four times QDR's 1 ns
		t.Errorf("got %+v, want %+v", got, want)
	}
}
