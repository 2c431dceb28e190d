package sma

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/wire"
)

// slToVLTable serves an SL-to-VL table. An adapter has one for the port that is asked. A switch has
// one for each pair of ports: the modifier's low byte is the output port, and the next the input
// port. Two more bits have a Set write the tables of all output ports, and of all input ports.
func (r request) slToVLTable() wire.Status {
	const allOutputs, allInputs = 1 << 16, 1 << 17
	outputs, inputs := []*fabric.Port{r.in}, []*fabric.Port{nil}
	if r.node.Switch != nil {
		out, in := r.modifier&0xff, r.modifier>>8&0xff
		outputs = r.portOrAll(out, r.set && r.modifier&allOutputs != 0)
		if outputs == nil {
			return r.noSuchPort(out)
		}
		inputs = r.portOrAll(in, r.set && r.modifier&allInputs != 0)
		if inputs == nil {
			return r.noSuchPort(in)
		}
	}
	if r.set {
		table := wire.Unpack[wire.SLToVLTable](r.data[:])
		for _, out := range outputs {
			for _, in := range inputs {
				out.SetSLToVL(in, table)
			}
		}
	}
	return r.answer(new(outputs[0].SLToVL(inputs[0])))
}

// portOrAll returns all of a switch's ports, or the one of a number. It returns nil if there is none.
func (r request) portOrAll(num uint32, all bool) []*fabric.Port {
	if all {
		return r.node.AllPorts()
	}
	if port := r.port(num); port != nil {
		return []*fabric.Port{port}
	}
	return nil
}

// arbitrationCap returns the entries in each of a port's arbitration tables.
func arbitrationCap(port *fabric.Port) uint8 {
	if port.Num == 0 && port.Node.BasePort0 {
		return 0
	}
	return fabric.ArbitrationCap
}

// arbitrationTable serves a block of a port's arbitration tables. The modifier's high half is the
// block, and on a switch its low half is the port.
func (r request) arbitrationTable() wire.Status {
	const firstLowBlock, firstHighBlock = 1, 3
	port := r.in
	if num := r.modifier & 0xffff; r.node.Switch != nil {
		port = r.port(num)
		if port == nil {
			return r.noSuchPort(num)
		}
	}
	if arbitrationCap(port) == 0 {
		return r.badValue("a base port 0 has no arbitration tables")
	}
	tables := port.Arbitration()
	var table *fabric.ArbitrationTable
	switch num := r.modifier >> 16; num {
	case firstLowBlock:
		table = &tables.Low
	case firstHighBlock:
		table = &tables.High
	default:
		return r.badValue("the arbitration tables have %d entries each, in blocks %d and %d, and no block %d",
			fabric.ArbitrationCap, firstLowBlock, firstHighBlock, num)
	}
	if r.set {
		asked := wire.Unpack[wire.ArbitrationBlock](r.data[:])
		copy(table[:], asked[:])
		port.SetArbitration(tables)
	}
	var block wire.ArbitrationBlock
	copy(block[:], table[:])
	return r.answer(&block)
}
