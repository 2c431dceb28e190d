package sma

import (
	"cmp"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	oneDataVL = 1
	// responseTime is about 4 ms.
	responseTime ib.Timeout = 10
)

func (r request) portInfo() wire.Status {
	const extendedSpeedsAware = 1 << 31
	port := r.port(r.modifier &^ extendedSpeedsAware)
	if port == nil {
		return r.noSuchPort(r.modifier &^ extendedSpeedsAware)
	}
	var asked wire.PortInfo
	status := wire.StatusOK
	if r.set {
		asked = wire.Unpack[wire.PortInfo](r.data[:])
		status = r.setPortInfo(port, &asked)
	}
	info := r.describe(port)
	if status == wire.StatusOK && retrains(&asked) && port.Num != 0 {
		info.State, info.Phys = ib.PortDown, cmp.Or(asked.Phys, ib.PhysPolling)
	}
	r.answer(&info)
	return status
}

func (r request) describe(port *fabric.Port) wire.PortInfo {
	s, rate, supported := port.Settings(), port.Rate(), port.Supported()
	info := wire.PortInfo{
		LocalPort: r.in.Num, State: s.State, Phys: port.Phys(), DownDefault: ib.PhysPolling,
		Width: ib.Widths(rate.Width.Code()), WidthsSupported: supported.Widths, WidthsEnabled: port.Enabled.Widths,
		Speed: wire.FieldsOf(rate.Speed.Only()), SpeedsSupported: wire.FieldsOf(supported.Speeds), SpeedsEnabled: wire.FieldsOf(port.Enabled.Speeds),
		NeighborMTU: s.MTU, MTUCap: fabric.MTUCap, VLCap: oneDataVL, VLs: oneDataVL,
		EnforceIn: s.EnforceIn, EnforceOut: s.EnforceOut, PortTuning: r.tuning[port.Num],
	}
	if port != port.End() {
		return info
	}
	g := &r.mkeys[port.Num]
	if r.set || r.key == g.key || g.protection == keyVisible {
		info.MKey = g.key
	}
	info.MKeyLease, info.MKeyProtection, info.MKeyViolations = g.lease, g.protection, g.violations
	info.Prefix, info.LID, info.LMC, info.SMLID, info.SMSL = s.Prefix, s.LID, s.LMC, s.SMLID, s.SMSL
	info.Caps, info.Caps2, info.GUIDCap = port.Caps(), ib.AllRates, fabric.GIDTableSize
	info.SubnetTimeout, info.ResponseTime = s.SubnetTimeout, responseTime
	info.PKeyViolations, info.QKeyViolations = port.Violations.PKey, port.Violations.QKey
	return info
}

func retrains(asked *wire.PortInfo) bool { return asked.Phys != 0 || asked.State == ib.PortDown }

// setPortInfo applies all of a Set or none of it.
func (r request) setPortInfo(port *fabric.Port, asked *wire.PortInfo) wire.Status {
	s, isEnd := port.Settings(), port == port.End()
	hasLink := port.Num != 0
	if why := checkLinkFields(port, asked); hasLink && why != "" {
		return r.badValue("for port %d, %s", port.Num, why)
	}
	if why := checkAddressFields(asked); isEnd && why != "" {
		return r.badValue("for port %d, %s", port.Num, why)
	}
	if hasLink {
		port.Enabled, _ = enable(port, asked)
		s.MTU = asked.NeighborMTU
		if asked.State > ib.PortDown {
			s.State = asked.State
		}
		r.afterAnswer(port, asked)
	}
	if r.tuning[port.Num] = asked.PortTuning; isEnd {
		s.Prefix, s.LID, s.LMC = asked.Prefix, asked.LID, asked.LMC
		s.SMLID, s.SMSL, s.SubnetTimeout = asked.SMLID, asked.SMSL, asked.SubnetTimeout
		port.Violations = fabric.Violations{PKey: asked.PKeyViolations, QKey: asked.QKeyViolations}
		g := &r.mkeys[port.Num]
		g.key, g.lease, g.protection, g.violations = asked.MKey, asked.MKeyLease, asked.MKeyProtection, asked.MKeyViolations
	} else {
		s.EnforceIn, s.EnforceOut = asked.EnforceIn, asked.EnforceOut
	}
	if port.Configure(s); asked.Reregister && r.node.Switch == nil {
		r.reregister(port)
	}
	return wire.StatusOK
}

// checkLinkFields says which rule a Set breaks in the fields of a link, or nothing.
func checkLinkFields(port *fabric.Port, asked *wire.PortInfo) string {
	state := port.Settings().State
	climbs := asked.State > ib.PortInit && asked.State == state+1 && asked.State <= ib.PortActive
	_, supported := enable(port, asked)
	switch {
	case !supported:
		return "only widths and speeds that the port supports may be enabled"
	case !asked.NeighborMTU.Valid():
		return fmt.Sprintf("NeighborMTU must be a code from 1 to 5, not %d", uint8(asked.NeighborMTU))
	case asked.State > ib.PortDown && !climbs:
		return fmt.Sprintf("the state may go to Down, from Initializing to Armed, or from Armed to Active, "+
			"but not from %v to %v", state, asked.State)
	case asked.Phys != 0 && asked.Phys != ib.PhysPolling && asked.Phys != ib.PhysDisabled:
		return fmt.Sprintf("the physical state may be set only to Polling or Disabled, not to %d", uint8(asked.Phys))
	}
	return ""
}

// checkAddressFields says which rule a Set breaks in the fields of an end port, or nothing.
func checkAddressFields(asked *wire.PortInfo) string {
	switch {
	case asked.LID > ib.MaxUnicastLID || asked.SMLID > ib.MaxUnicastLID:
		return fmt.Sprintf("LID %d and MasterSMLID %d must be unicast LIDs, up to %d",
			asked.LID, asked.SMLID, ib.MaxUnicastLID)
	case asked.LID&asked.LMC.Mask() != 0:
		return fmt.Sprintf("with an LMC of %d, as many low bits of LID %d must be 0", asked.LMC, asked.LID)
	}
	return ""
}

// afterAnswer changes the link's state once the response, which may need the link, has gone.
func (r request) afterAnswer(port *fabric.Port, asked *wire.PortInfo) {
	phys, down := asked.Phys, retrains(asked)
	if !down && port.Settings().State != ib.PortDown {
		return
	}
	r.node.Net.Defer(loop.Func(func() {
		wasDisabled := port.Phys() == ib.PhysDisabled
		if port.SetDisabled(phys == ib.PhysDisabled || phys == 0 && wasDisabled); down && !wasDisabled {
			port.Retrain()
		}
	}))
}

// enable returns the widths and speeds that a Set leaves enabled. In each field,
// 0 means no change, all ones means all that are supported, and for the extended
// speeds one less means none.
func enable(port *fabric.Port, asked *wire.PortInfo) (enabled fabric.Abilities, ok bool) {
	ok = true
	choose := func(asked, now, supported, all uint8, mayBeNone bool) uint8 {
		switch {
		case asked == 0:
			return now
		case asked == all:
			return supported
		case asked == all-1 && mayBeNone:
			return 0
		}
		ok = ok && asked&^supported == 0
		return asked
	}
	supported := port.Supported()
	want, now, can := asked.SpeedsEnabled, wire.FieldsOf(port.Enabled.Speeds), wire.FieldsOf(supported.Speeds)
	enabled.Widths = ib.Widths(choose(uint8(asked.WidthsEnabled), uint8(port.Enabled.Widths), uint8(supported.Widths), 0xff, false))
	enabled.Speeds = port.Enabled.Speeds&ib.FDR10.Only() | wire.SpeedFields{
		Base:      choose(want.Base, now.Base, can.Base, 0xf, false),
		Extended:  choose(want.Extended, now.Extended, can.Extended, 0x1f, true),
		Extended2: choose(want.Extended2, now.Extended2, can.Extended2, 0x7, true),
	}.Speeds()
	return enabled, ok
}

func (r request) fdr10Info() wire.Status {
	port, fdr10 := r.port(r.modifier), ib.FDR10.Only()
	if port == nil {
		return r.noSuchPort(r.modifier)
	}
	supported := port.Supported().Speeds&fdr10 != 0
	if r.set && supported {
		if port.Enabled.Speeds &^= fdr10; wire.Unpack[wire.FDR10Info](r.data[:]).Enabled {
			port.Enabled.Speeds |= fdr10
		}
	}
	return r.answer(&wire.FDR10Info{Supported: supported, Enabled: supported && port.Enabled.Speeds&fdr10 != 0, Active: port.Rate().Speed == ib.FDR10})
}
