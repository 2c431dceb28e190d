package sa

// This file has the records of SL-to-VL and arbitration tables. The manager leaves those tables as
// they are, and a switch has one for each pair of its ports. So no sweep reads them: the SA does,
// when it is asked.

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxReads bounds the tables that one query has the SA read.
const maxReads = 1 << 16

// tableRead is a record whose table has yet to be read from its node.
type tableRead struct {
	end      *subnet.Port
	attr     wire.Attribute // 0 for a block that the port does not have, which is all zeros
	modifier uint32
	record   func(data *wire.Block) wire.Record
}

// readLater notes a record for readTables.
func (q *query) readLater(read tableRead) {
	if len(q.reads) == maxReads {
		q.refuse(wire.StatusNoResources, "it reads at most %d tables for one query; give a LID", maxReads)
		return
	}
	q.reads = append(q.reads, read)
}

// readTables reads the noted tables one after the other, adds their records, and responds.
func (q *query) readTables() {
	for len(q.reads) > 0 && q.status == wire.StatusOK {
		read := q.reads[0]
		q.reads = q.reads[1:]
		if read.attr == 0 {
			q.add(read.record(new(wire.Block)))
			continue
		}
		q.manager.Read(read.end, read.attr, read.modifier, func(data *wire.Block, err error) {
			if err != nil {
				q.refuse(wire.StatusNoResources, "it could not read the table of LID %d: %v", read.end.LID(), err)
			} else {
				q.add(read.record(data))
			}
			q.readTables()
		})
		return
	}
	q.respond()
}

// portsAskedFor returns those of an end port's ports that a component selects. On an adapter the LID
// says which port is meant.
func (q *query) portsAskedFor(end *subnet.Port, component wire.ComponentMask, num ib.PortNum) []*subnet.Port {
	ports := portsOf(end)
	switch {
	case q.status != wire.StatusOK:
		return nil
	case end.Node.Switch == nil || !q.mask.Has(component):
		return ports
	case int(num) < len(ports):
		return ports[num : int(num)+1]
	}
	return nil
}

func (q *query) slToVLRecords(end *subnet.Port) {
	want := wire.Unpack[wire.SLToVLRecord](q.template)
	for _, out := range q.portsAskedFor(end, wire.SLToVLOut, want.Out) {
		for _, in := range q.portsAskedFor(end, wire.SLToVLIn, want.In) {
			r := wire.SLToVLRecord{LID: end.LID()}
			if end.Node.Switch != nil {
				r.In = in.Num
				r.Out = out.Num
			}
			q.readLater(tableRead{
				end:      end,
				attr:     wire.AttrSLToVLTable,
				modifier: uint32(r.In)<<8 | uint32(r.Out),
				record: func(data *wire.Block) wire.Record {
					r.Table = wire.Unpack[wire.SLToVLTable](data[:])
					return &r
				},
			})
		}
	}
}

func (q *query) arbitrationRecords(end *subnet.Port) {
	const perBlock = len(wire.ArbitrationBlock{})
	want := wire.Unpack[wire.ArbitrationRecord](q.template)
	for _, p := range q.portsAskedFor(end, wire.ArbitrationPort, want.Port) {
		low, high := int(p.Info.LowCap), int(p.Info.HighCap)
		for i, entries := range []int{low, low - perBlock, high, high - perBlock} {
			r := wire.ArbitrationRecord{LID: end.LID(), Port: p.Num, Index: uint8(i + 1)}
			if q.mask.Has(wire.ArbitrationIndex) && r.Index != want.Index {
				continue
			}
			read := tableRead{end: end, modifier: uint32(r.Index)<<16 | uint32(p.Num)}
			if entries > 0 {
				read.attr = wire.AttrVLArbitrationTable
			}
			read.record = func(data *wire.Block) wire.Record {
				r.Block = wire.Unpack[wire.ArbitrationBlock](data[:])
				return &r
			}
			q.readLater(read)
		}
	}
}
