package sma

import (
	"math"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// These are the values of M_KeyProtectBits under which a Get without the M_Key succeeds
// (IBA 14.2.4.1). Under higher ones it is dropped. A Set always needs the key.
const (
	keyVisible = iota // PortInfo shows the key
	keyHidden         // PortInfo shows a key of 0
)

// mkeyState is the M_Key of an end port, with which a subnet manager keeps others from managing it.
type mkeyState struct {
	key        ib.MKey
	protection uint8
	violations uint16
	// lease is M_KeyLeasePeriod, in seconds. Unless the key is used within that time after a
	// violation, its owner is taken to be dead, and anyone may read it.
	lease   uint16
	expires time.Time // zero unless the lease is running out
}

// checkMKey reports whether an SMP's M_Key lets it through. If not, it drops the SMP, counts the
// violation and raises a trap.
func (a *Agent) checkMKey(end *fabric.Port, p smpPacket) bool {
	state := &a.mkeys[end.Num]
	m := p.smp.MAD()
	if !state.expires.IsZero() && !time.Now().Before(state.expires) {
		state.protection = keyVisible
		state.expires = time.Time{}
	}
	switch {
	case state.key == 0 || state.key == p.smp.MKey():
		state.expires = time.Time{}
		return true
	case m.Method() == wire.MethodGet && state.protection <= keyHidden:
		return true
	case state.lease != 0 && state.expires.IsZero():
		state.expires = time.Now().Add(time.Duration(state.lease) * time.Second)
	}
	increment(&state.violations)
	end.Dropf(p.Packet,
		"its M_Key is %#x, and a port that has an M_Key takes that request only with its own",
		uint64(p.smp.MKey()))
	a.raiseTrap(end, wire.Notice{
		Type: wire.NoticeSecurity, Trap: wire.TrapBadMKey,
		LID: p.SLID, Method: m.Method(), Attribute: m.Attribute(), Modifier: m.Modifier(),
		MKey: p.smp.MKey(),
	})
	return false
}

// increment adds one to a counter that stops at its maximum.
func increment(counter *uint16) {
	if *counter < math.MaxUint16 {
		*counter++
	}
}
