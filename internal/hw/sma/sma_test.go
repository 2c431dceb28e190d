package sma_test

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// portInfo gets a port's PortInfo or, given a value, sets it.
func portInfo(a *Agent, place string, key ib.MKey, value *wire.PortInfo) (wire.PortInfo, error) {
	port := a.Fabric.Port(place)
	smp := (*wire.SMP)(wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrPortInfo, uint32(port.Num)))
	smp.SetMKey(key)
	if value != nil {
		smp.MAD().SetMethod(wire.MethodSet)
		wire.Pack(smp.Data()[:], value)
	}
	response, err := a.Ask(port.End().String(), smp.MAD())
	if err == nil && response.MAD().Status() != wire.StatusOK {
		err = syscall.EINVAL
	}
	a.Fabric.Change(func() {}) // lets the subnet manager finish with what the SMP has caused
	if err != nil {
		return wire.PortInfo{}, err
	}
	return wire.Unpack[wire.PortInfo](response.Bytes[64:]), nil
}

func change(a *Agent, place string, edit func(*wire.PortInfo)) error {
	info := Must(portInfo(a, place, 0, nil))
	info.State, info.Phys = 0, 0
	edit(&info)
	_, err := portInfo(a, place, 0, &info)
	return err
}

func TestMKeys(t *testing.T) {
	for level, want := range []struct {
		shown ib.MKey
		err   error
	}{{77, nil}, {0, nil}, {0, syscall.ETIMEDOUT}} {
		synctest.Test(t, func(t *testing.T) {
			a := FromYAML(t, Ring).Agent("a", mad.Registration{})
			Must(0, change(a, "b", func(p *wire.PortInfo) {
				p.MKey = 77
				p.MKeyProtection = uint8(level)
				p.MKeyLease = 600
			}))
			if info, err := portInfo(a, "b", 0, nil); info.MKey != want.shown || !errors.Is(err, want.err) {
				t.Errorf("at level %d, a Get without the key shows %d, %v", level, info.MKey, err)
			}
			info := Must(portInfo(a, "b", 77, nil))
			if _, err := portInfo(a, "b", 5, &info); !errors.Is(err, syscall.ETIMEDOUT) {
				t.Errorf("at level %d, a Set with a wrong key gave %v", level, err)
			}
			a.Fabric.WantCause("its M_Key is 0x5")
			time.Sleep(601 * time.Second)
			if info := Must(portInfo(a, "b", 0, nil)); info.MKey != 77 || info.MKeyViolations == 0 {
				t.Errorf("at level %d, after the lease the key shows as %d, with %d violations",
					level, info.MKey, info.MKeyViolations)
			}
		})
	}
}

func TestPortsAreDisabledEnabledAndSlowed(t *testing.T) {
	f := FromYAML(t, Ring)
	a := f.Agent("a", mad.Registration{})
	Must(0, change(a, "s/4", func(p *wire.PortInfo) { p.Phys = ib.PhysDisabled }))
	if info := Must(portInfo(a, "s/4", 0, nil)); info.Phys != ib.PhysDisabled || len(f.Path("a", "b")) != 4 {
		t.Errorf("the port is %v, and the way to b %v", info.Phys, f.Path("a", "b"))
	}
	Must(0, change(a, "s/4", func(p *wire.PortInfo) {
		p.Phys = ib.PhysPolling
		p.WidthsEnabled = 1
		p.SpeedsEnabled = wire.SpeedFields{Base: 3, Extended: 0x1e}
	}))
	info := Must(portInfo(a, "u/4", 0, nil))
	downed := f.Port("u/4").Counters()[ib.LinkDowned]
	if info.Rate().String() != "1xDDR" || len(f.Path("a", "b")) != 3 || downed != 1 {
		t.Errorf("the link came back at %v, and the way to b is %v", info.Rate(), f.Path("a", "b"))
	}
	for name, edit := range map[string]func(*wire.PortInfo){
		"a multicast LID":      func(p *wire.PortInfo) { p.LID = 0xc001 },
		"a step back to Armed": func(p *wire.PortInfo) { p.State = ib.PortArmed },
		"twelve lanes":         func(p *wire.PortInfo) { p.WidthsEnabled = 8 },
	} {
		if err := change(a, "b", edit); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

// FuzzManagement sends any bytes to QP0 and QP1 of any node, the manager's too.
// Whatever they do to the ports' settings, the fabric comes to rest and answers.
func FuzzManagement(f *testing.F) {
	const toManager, viaQP1 = 2 << 1, 1
	for attr := wire.AttrClassPortInfo; attr <= wire.AttrMCMemberRecord; attr++ {
		f.Add(wire.NewDirectedSMP(wire.MethodSet, attr, 1, []ib.PortNum{1, 2})[:], uint8(0))
		f.Add(wire.NewMAD(wire.ClassSubnet, wire.MethodGet, attr, 0)[:], uint8(attr))
		for _, method := range []wire.Method{wire.MethodGetTable, wire.MethodSet} {
			query := wire.NewQuery(method, attr, new(wire.Block), wire.ComponentMask(attr%2)*0x1ffff)
			f.Add(query[:], uint8(toManager|viaQP1))
		}
	}
	f.Add(wire.NewMAD(wire.ClassPerformance, wire.MethodSet, wire.AttrPortCounters, 0)[:], uint8(toManager|viaQP1))
	f.Add(wire.NewMAD(wire.ClassSubnet, wire.MethodTrap, wire.AttrNotice, 0)[:], uint8(toManager))
	f.Add(make([]byte, 300), uint8(3))
	f.Fuzz(func(t *testing.T, payload []byte, to uint8) {
		synctest.Test(t, func(t *testing.T) {
			c := FromYAML(t, Ring)
			from := c.Port("a")
			p := fabric.Packet{Payload: mem.Bytes(payload[:min(len(payload), ib.MTU4096.Bytes())]), MTU: ib.MTU4096}
			p.LRH = wire.LRH{SLID: from.LID(0), DLID: ib.LID(to>>1%8) - 1}
			p.BTH = wire.BTH{Transport: wire.UD, Op: wire.SendOnly, PKey: ib.DefaultPKey, DestQP: ib.QPN(to & viaQP1)}
			p.DETH = wire.DETH{QKey: ib.GSIQKey, SrcQP: p.DestQP}
			if p.DestQP == ib.QP0 {
				p.VL = wire.ManagementVL
			}
			c.Change(func() { from.Send(&p) })
			c.Change(c.Manager().Sweep)
			own := wire.NewDirectedSMP(wire.MethodGet, wire.AttrNodeInfo, 0, nil)
			agent := c.Agent("b", mad.Registration{})
			Must(agent.Call(t.Context(), mad.Single(own.MAD(), mad.Directed()), mad.RetryPolicy{Timeout: time.Second}))
		})
	})
}
