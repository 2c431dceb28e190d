package sma

import (
	"cmp"
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// responseTime is the RespTimeValue of about 4 ms.
const responseTime ib.Timeout = 10

func (r request) portInfo() wire.Status {
	const extendedSpeedsAware = 1 << 31
	num := r.modifier &^ extendedSpeedsAware
	port := r.port(num)
	if port == nil {
		return r.noSuchPort(num)
	}
	var asked wire.PortInfo
	status := wire.StatusOK
	if r.set {
		asked = wire.Unpack[wire.PortInfo](r.data[:])
		status = r.setPortInfo(port, &asked)
	}
	info := r.describe(port)
	if status == wire.StatusOK && retrains(&asked) && port.Num != 0 {
		// The link goes down only after the response has left, which must show it down already.
		info.State = ib.PortDown
		info.Phys = cmp.Or(asked.Phys, ib.PhysPolling)
	}
	r.answer(&info)
	return status
}

// describe returns a port's PortInfo.
func (r request) describe(port *fabric.Port) wire.PortInfo {
	s := port.Settings()
	rate := port.Rate()
	supported := port.Supported()
	info := wire.PortInfo{
		LocalPort: r.in.Num, State: s.State, Phys: port.Phys(), DownDefault: ib.PhysPolling,
		NeighborMTU: s.MTU, MTUCap: port.MTUCap(),
		VLCap: port.VLCap(), VLs: s.VLs, VLHighLimit: s.VLHighLimit,
		HighCap: arbitrationCap(port), LowCap: arbitrationCap(port),
		EnforceIn: s.EnforceIn, EnforceOut: s.EnforceOut, PortTuning: r.tuning[port.Num],
		PhysErrors: port.Thresholds.PhysErrors, Overruns: port.Thresholds.Overruns,

		Width:           ib.Widths(rate.Width.Code()),
		WidthsSupported: supported.Widths,
		WidthsEnabled:   port.Enabled.Widths,
		Speed:           wire.FieldsOf(rate.Speed.Only()),
		SpeedsSupported: wire.FieldsOf(supported.Speeds),
		SpeedsEnabled:   wire.FieldsOf(port.Enabled.Speeds),
	}
	if port == port.End() {
		r.describeEndPort(port, &info)
	}
	return info
}

// describeEndPort fills in the fields that a switch's physical ports do not have.
func (r request) describeEndPort(port *fabric.Port, info *wire.PortInfo) {
	mkey := &r.mkeys[port.Num]
	if r.set || r.key == mkey.key || mkey.protection == keyVisible {
		info.MKey = mkey.key
	}
	info.MKeyLease = mkey.lease
	info.MKeyProtection = mkey.protection
	info.MKeyViolations = mkey.violations
	info.PKeyViolations = port.Violations.PKey
	info.QKeyViolations = port.Violations.QKey

	s := port.Settings()
	info.Prefix = s.Prefix
	info.LID, info.LMC = s.LID, s.LMC
	info.SMLID, info.SMSL = s.SMLID, s.SMSL
	info.SubnetTimeout = s.SubnetTimeout
	info.Caps, info.Caps2 = port.Caps(), ib.AllRates
	info.GUIDCap = fabric.GIDTableSize
	info.ResponseTime = responseTime
}

// retrains reports whether a Set takes the link down. A state of 0 asks for no change.
func retrains(asked *wire.PortInfo) bool { return asked.Phys != 0 || asked.State == ib.PortDown }

// setPortInfo applies all of a Set or none of it.
func (r request) setPortInfo(port *fabric.Port, asked *wire.PortInfo) wire.Status {
	s := port.Settings()
	isEnd := port == port.End()
	hasLink := port.Num != 0
	if why := checkLinkFields(port, asked); hasLink && why != "" {
		return r.badValue("for port %d, %s", port.Num, why)
	}
	if why := checkAddressFields(asked); isEnd && why != "" {
		return r.badValue("for port %d, %s", port.Num, why)
	}
	if asked.VLs > port.VLCap() {
		return r.badValue("for port %d, OperationalVLs must be a code up to the port's VLCap of %d, not %d",
			port.Num, port.VLCap(), asked.VLs)
	}
	s.VLs = cmp.Or(asked.VLs, s.VLs)
	s.VLHighLimit = asked.VLHighLimit
	if hasLink {
		port.Enabled, _ = enable(port, asked)
		s.MTU = asked.NeighborMTU
		if asked.State > ib.PortDown {
			s.State = asked.State
		}
		r.afterAnswer(port, asked)
	}
	r.tuning[port.Num] = asked.PortTuning
	port.Thresholds = fabric.Thresholds{PhysErrors: asked.PhysErrors, Overruns: asked.Overruns}
	if isEnd {
		s.Prefix = asked.Prefix
		s.LID, s.LMC = asked.LID, asked.LMC
		s.SMLID, s.SMSL = asked.SMLID, asked.SMSL
		s.SubnetTimeout = asked.SubnetTimeout
		port.Violations = fabric.Violations{PKey: asked.PKeyViolations, QKey: asked.QKeyViolations}
		mkey := &r.mkeys[port.Num]
		mkey.key = asked.MKey
		mkey.lease = asked.MKeyLease
		mkey.protection = asked.MKeyProtection
		mkey.violations = asked.MKeyViolations
	} else {
		s.EnforceIn, s.EnforceOut = asked.EnforceIn, asked.EnforceOut
	}
	port.Configure(s)
	if asked.Reregister && r.node.Switch == nil {
		r.reregister(port)
	}
	return wire.StatusOK
}

// checkLinkFields says which rule a Set breaks in the fields of a link, or returns "".
func checkLinkFields(port *fabric.Port, asked *wire.PortInfo) string {
	state := port.Settings().State
	isNextState := asked.State > ib.PortInit && asked.State == state+1 && asked.State <= ib.PortActive
	_, supported := enable(port, asked)
	switch {
	case !supported:
		return "only widths and speeds that the port supports may be enabled"
	case !asked.NeighborMTU.Valid():
		return fmt.Sprintf("NeighborMTU must be a code from 1 to 5, not %d", uint8(asked.NeighborMTU))
	case asked.NeighborMTU > port.MTUCap():
		return fmt.Sprintf("NeighborMTU must be at most the port's MTUCap of %d, not %d",
			port.MTUCap().Bytes(), asked.NeighborMTU.Bytes())
	case asked.State > ib.PortDown && !isNextState:
		return fmt.Sprintf("the state may go to Down, from Initializing to Armed, or from Armed to Active, "+
			"but not from %v to %v", state, asked.State)
	case asked.Phys != 0 && asked.Phys != ib.PhysPolling && asked.Phys != ib.PhysDisabled:
		return fmt.Sprintf("the physical state may be set only to Polling or Disabled, not to %d",
			uint8(asked.Phys))
	}
	return ""
}

// checkAddressFields says which rule a Set breaks in the fields of an end port, or returns "".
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
	phys := asked.Phys
	down := retrains(asked)
	if !down && port.Settings().State != ib.PortDown {
		return
	}
	r.node.Net.Defer(loop.Func(func() {
		wasDisabled := port.Phys() == ib.PhysDisabled
		port.SetDisabled(phys == ib.PhysDisabled || phys == 0 && wasDisabled)
		if down && !wasDisabled {
			port.Retrain()
		}
	}))
}

// enable returns the widths and speeds that a Set leaves enabled, and whether the port supports them.
func enable(port *fabric.Port, asked *wire.PortInfo) (enabled fabric.Abilities, ok bool) {
	// In each field 0 means no change, and all ones means all that are supported. For the extended
	// speeds, one less than that means none.
	const allWidths, allBase, allExtended, allExtended2 = 0xff, 0xf, 0x1f, 0x7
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
	enabled.Widths = ib.Widths(choose(
		uint8(asked.WidthsEnabled), uint8(port.Enabled.Widths), uint8(supported.Widths), allWidths, false))

	want := asked.SpeedsEnabled
	now := wire.FieldsOf(port.Enabled.Speeds)
	can := wire.FieldsOf(supported.Speeds)
	fields := wire.SpeedFields{
		Base:      choose(want.Base, now.Base, can.Base, allBase, false),
		Extended:  choose(want.Extended, now.Extended, can.Extended, allExtended, true),
		Extended2: choose(want.Extended2, now.Extended2, can.Extended2, allExtended2, true),
	}
	enabled.Speeds = fields.Speeds() | port.Enabled.Speeds&ib.FDR10.Only() // see fdr10Info
	return enabled, ok
}

// fdr10Info serves Mellanox's extended PortInfo, where FDR10 is enabled, since it is no standard
// speed.
func (r request) fdr10Info() wire.Status {
	fdr10 := ib.FDR10.Only()
	port := r.port(r.modifier)
	if port == nil {
		return r.noSuchPort(r.modifier)
	}
	supported := port.Supported().Speeds&fdr10 != 0
	if r.set && supported {
		port.Enabled.Speeds &^= fdr10
		if wire.Unpack[wire.FDR10Info](r.data[:]).Enabled {
			port.Enabled.Speeds |= fdr10
		}
	}
	return r.answer(&wire.FDR10Info{
		Supported: supported,
		Enabled:   supported && port.Enabled.Speeds&fdr10 != 0,
		Active:    port.Rate().Speed == ib.FDR10,
	})
}
