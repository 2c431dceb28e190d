package sa_test

import (
	"testing"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestLaneRecordsHaveWhatThePortsHold(t *testing.T) {
	f := FromYAML(t, Ring)
	a := client(f, "a", nil)
	in, out := f.Port("u/1"), f.Port("u/3")
	table := wire.SLToVLTable{3, 2, 1}
	entry := wire.ArbitrationEntry{VL: 2, Weight: 9}
	f.Net.Do(func() {
		out.SetSLToVL(in, table)
		arbitration := out.Arbitration()
		arbitration.High[0] = entry
		out.SetArbitration(arbitration)
	})
	lid := f.Settings("u/0").LID

	tables, _ := ask(a, wire.MethodGetTable, wire.AttrSLToVLRecord,
		wire.SLToVLRecord{LID: lid, Out: out.Num}, wire.ByLID|wire.SLToVLOut)
	if len(tables) != 7 || tables[in.Num].Table != table || tables[2].Table == table {
		t.Errorf("the SL-to-VL records are %v", tables)
	}
	blocks, _ := ask(a, wire.MethodGetTable, wire.AttrArbitrationRecord,
		wire.ArbitrationRecord{LID: lid, Port: out.Num}, wire.ByLID|wire.ArbitrationPort)
	if len(blocks) != 4 || blocks[2].Block[0] != entry {
		t.Errorf("the arbitration records are %v", blocks)
	}
}
