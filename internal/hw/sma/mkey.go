package sma

import (
	"math"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// What a Get without the M_Key meets (IBA 14.2.4.1). A Set always needs the key.
const (
	keyVisible = iota // it succeeds
	keyHidden         // it succeeds, but shows a key of 0
)

// mkeyState is an end port's M_Key.
type mkeyState struct {
	key        ib.MKey
	protection uint8
	violations uint16
	// Unless the key is used within the lease after a violation, its owner is
	// taken to be dead, and anyone may read it.
	lease   uint16
	expires time.Time
}

// checkMKey checks an SMP's M_Key, and drops the SMP if it must.
func (a *Agent) checkMKey(end *fabric.Port, p smpPacket) bool {
	g, m := &a.mkeys[end.Num], p.smp.MAD()
	if !g.expires.IsZero() && !time.Now().Before(g.expires) {
		g.protection, g.expires = keyVisible, time.Time{}
	}
	switch {
	case g.key == 0 || g.key == p.smp.MKey():
		g.expires = time.Time{}
		return true
	case m.Method() == wire.MethodGet && g.protection <= keyHidden:
		return true
	case g.lease != 0 && g.expires.IsZero():
		g.expires = time.Now().Add(time.Duration(g.lease) * time.Second)
	}
	increment(&g.violations)
	end.Dropf(p.Packet, "its M_Key is %#x, and a port that has an M_Key takes that request only with its own",
		uint64(p.smp.MKey()))
	a.raiseTrap(end, wire.Notice{
		Type: wire.NoticeSecurity, Trap: wire.TrapBadMKey,
		LID: p.SLID, Method: m.Method(), Attribute: m.Attribute(), Modifier: m.Modifier(), MKey: p.smp.MKey(),
	})
	return false
}

func increment(counter *uint16) {
	if *counter < math.MaxUint16 {
		*counter++
	}
}
