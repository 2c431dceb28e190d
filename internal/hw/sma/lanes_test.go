package sma_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/core/mad"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// askTable sends an SMP with a table to a place, and returns the response.
func askTable(a *Agent, place string, m *wire.MAD, table wire.Record) *wire.SMP {
	wire.Pack((*wire.SMP)(m).Data()[:], table)
	return (*wire.SMP)(Must(a.Ask(place, m)).MAD())
}

func subnetMAD(method wire.Method, attr wire.Attribute, modifier uint32) *wire.MAD {
	return wire.NewMAD(wire.ClassSubnet, method, attr, modifier)
}

func TestASetOfSLToVLWritesThePairsOfPortsThatItNames(t *testing.T) {
	const allOutputs, allInputs = 1 << 16, 1 << 17
	const from2To3 = 2<<8 | 3
	table := wire.SLToVLTable{0, 7, 15, 15: 3}
	for modifier, isNamed := range map[uint32]func(in, out uint32) bool{
		from2To3:                          func(in, out uint32) bool { return in == 2 && out == 3 },
		from2To3 | allInputs:              func(_, out uint32) bool { return out == 3 },
		from2To3 | allOutputs:             func(in, _ uint32) bool { return in == 2 },
		from2To3 | allInputs | allOutputs: func(_, _ uint32) bool { return true },
	} {
		a := FromYAML(t, Ring).Agent("a", mad.Registration{})
		askTable(a, "s/0", subnetMAD(wire.MethodSet, wire.AttrSLToVLTable, modifier), &table)
		for in := range uint32(7) {
			for out := range uint32(7) {
				get := subnetMAD(wire.MethodGet, wire.AttrSLToVLTable, in<<8|out)
				got := wire.Unpack[wire.SLToVLTable](askTable(a, "s/0", get, new(wire.Block)).Data()[:])
				if (got == table) != isNamed(in, out) {
					t.Errorf("after a Set of %#x, the table from %d to %d is %v", modifier, in, out, got)
				}
			}
		}
	}
}

func TestAnArbitrationTableKeepsEightEntriesOfOnePriority(t *testing.T) {
	const lowOfPort2, highOfPort2 = 1<<16 | 2, 3<<16 | 2
	a := FromYAML(t, Ring).Agent("a", mad.Registration{})
	ask := func(method wire.Method, modifier uint32) wire.ArbitrationBlock {
		block := wire.ArbitrationBlock{7: {VL: 5, Weight: 9}, 8: {VL: 6, Weight: 1}}
		m := subnetMAD(method, wire.AttrVLArbitrationTable, modifier)
		return wire.Unpack[wire.ArbitrationBlock](askTable(a, "s/0", m, &block).Data()[:])
	}
	low := ask(wire.MethodGet, lowOfPort2)
	ask(wire.MethodSet, highOfPort2)
	if got := ask(wire.MethodGet, highOfPort2); got != (wire.ArbitrationBlock{7: {VL: 5, Weight: 9}}) {
		t.Errorf("the high table is %v", got)
	}
	if got := ask(wire.MethodGet, lowOfPort2); got != low {
		t.Errorf("the low table changed from %v to %v", low, got)
	}
}

func TestLanesAndTablesThatAPortLacksAreRefused(t *testing.T) {
	f := FromYAML(t, Ring)
	a := f.Agent("a", mad.Registration{})
	for rule, m := range map[string]*wire.MAD{
		"names port 7":   subnetMAD(wire.MethodSet, wire.AttrSLToVLTable, 7),
		"names port 8":   subnetMAD(wire.MethodSet, wire.AttrSLToVLTable, 8<<8|1),
		"names port 9":   subnetMAD(wire.MethodGet, wire.AttrVLArbitrationTable, 1<<16|9),
		"and no block 2": subnetMAD(wire.MethodGet, wire.AttrVLArbitrationTable, 2<<16|1),
	} {
		if status := Must(a.Ask("s/0", m)).MAD().Status(); status != wire.StatusBadValue {
			t.Errorf("an SMP that %s got status %v", rule, status)
		}
		f.WantCause(rule)
	}
	if change(a, "b", func(p *wire.PortInfo) { p.VLs = wire.EightVLs + 1 }) == nil {
		t.Error("a port agreed to operate 15 lanes")
	}
	f.WantCause("OperationalVLs must be a code up to")
}
