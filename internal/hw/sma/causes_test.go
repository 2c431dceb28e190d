package sma_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestRefusalsNameTheirRule(t *testing.T) {
	f := FromYAML(t, Ring)
	a := f.Agent("a", mad.Registration{})
	for rule, edit := range map[string]func(*wire.PortInfo){
		"must be unicast LIDs":           func(p *wire.PortInfo) { p.LID = 0xc001 },
		"as many low bits of LID 3":      func(p *wire.PortInfo) { p.LID, p.LMC = 3, 1 },
		"but not from Active to Armed":   func(p *wire.PortInfo) { p.State = ib.PortArmed },
		"speeds that the port supports":  func(p *wire.PortInfo) { p.WidthsEnabled = 8 },
		"NeighborMTU must be a code":     func(p *wire.PortInfo) { p.NeighborMTU = 0 },
		"set only to Polling or Disable": func(p *wire.PortInfo) { p.Phys = ib.PhysLinkUp },
	} {
		if change(a, "b", edit) == nil {
			t.Errorf("a Set that breaks %q succeeded", rule)
		}
		f.WantCause(rule)
	}
	for rule, m := range map[string]*wire.MAD{
		"names port 9, and the node's last is 1": wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrPortInfo, 9),
		"only a switch has that attribute":       wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrSwitchInfo, 0),
		"that attribute cannot be set":           wire.NewMAD(wire.ClassSubnet, wire.MethodSet, wire.AttrNodeInfo, 0),
		"past the end of a table of 128 keys":    wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrPKeyTable, 4),
	} {
		Must(a.Ask("b", m))
		f.WantCause(rule)
	}
	gsi := f.Agent("a", mad.Registration{QP: ib.QP1})
	Must(gsi.Ask("b", wire.NewMAD(wire.ClassPerformance, wire.MethodGet, 0x77, 0)))
	f.WantCause("refused PerfGet(attribute 0x77): its performance agent has only")
}

func TestATrapWaitsToBeRepressed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		port, link := f.Port("b"), f.Port("t/2")
		f.Change(link.Retrain)
		f.WantNoWaits()
		f.Net.Do(func() {
			s := port.Settings()
			s.SMLID = 99
			port.Configure(s)
			port.SetCapability(ib.CapIsSM, true)
		})
		time.Sleep(2500 * time.Millisecond)
		f.WantWait("port b/x/1 has waited 2 s for the subnet manager at LID 99 to repress trap 144")
		f.WantCause("sent trap 144 again")
		time.Sleep(time.Minute)
		f.WantCause("gave up on trap 144")
		f.WantNoWaits()
	})
}

func TestPortsWaitForAManager(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := Start(t, Must(topology.FatTree(2, 2)), cluster.Options{NoManager: true})
		time.Sleep(3 * time.Second)
		f.WantWait("port node1/hca0/1 (like 3 more) has waited 3 s for a subnet manager")
	})
}
