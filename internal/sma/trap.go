package sma

import (
	"time"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// A trap is repeated until it is repressed, but not for ever: a fabric whose
// manager has died must come to rest.
const (
	trapInterval = time.Second
	trapTries    = 5
)

type trapKey struct {
	port   ib.PortNum
	number wire.Trap
}

// trap is the latest notice of its kind from one port.
type trap struct {
	notice    wire.Notice
	tid       wire.TID
	triesLeft int
	due       bool // it will be sent before the Loop is released
	timer     *loop.Timer
}

// PortChanged raises the traps that a change calls for.
func (a *Agent) PortChanged(port *fabric.Port, old fabric.Settings) {
	now, end := port.Settings(), port.End()
	if a.node.Off() && port == end {
		a.guards[port.Num] = guard{}
	}
	if port != end && (now.State == ib.PortDown) != (old.State == ib.PortDown) {
		a.raise(end, wire.Notice{Type: wire.NoticeUrgent, Trap: wire.TrapLinkChanged, LID: end.LID(0)})
	}
	if now.Services != old.Services {
		a.raise(end, wire.Notice{Type: wire.NoticeInfo, Trap: wire.TrapCapsChanged, LID: end.LID(0), Caps: end.Caps()})
	}
}

// Violated counts a packet that a port has dropped for its key, and raises the trap.
func (a *Agent) Violated(port *fabric.Port, p *fabric.Packet, number wire.Trap) {
	n := wire.Notice{
		Type: wire.NoticeSecurity, Trap: number, Key: uint32(p.PKey), Port: port.Num,
		LID: p.SLID, DLID: p.DLID, SL: p.SL, SrcQP: p.SrcQP, DestQP: p.DestQP, GID: p.SGID, DGID: p.DGID,
	}
	if number == wire.TrapBadQKey {
		n.Key = uint32(p.QKey)
		increment(&port.Violations.QKey)
	} else {
		increment(&port.End().Violations.PKey)
	}
	a.raise(port.End(), n)
}

func (a *Agent) raise(end *fabric.Port, notice wire.Notice) {
	key := trapKey{end.Num, notice.Trap}
	t := a.traps[key]
	switch {
	case end.Settings().SMLID == 0:
		return
	case t == nil:
		t = new(trap)
		t.timer = a.node.Net.NewTimer(func() { a.sendTrap(end, t) })
		if a.traps == nil {
			a.traps = map[trapKey]*trap{}
		}
		a.traps[key] = t
	case notice.Type == wire.NoticeSecurity && t.timer.Running():
		return // bad packets come in floods
	}
	a.lastTID++
	notice.Generic, notice.Producer, notice.Issuer = true, wire.Producer(a.node.Type), end.LID(0)
	if t.notice, t.tid, t.triesLeft = notice, a.lastTID, trapTries; !t.due {
		t.due = true
		a.node.Net.Defer(loop.Func(func() { a.sendTrap(end, t) }))
	}
}

func (a *Agent) sendTrap(end *fabric.Port, t *trap) {
	s := end.Settings()
	if t.due = false; t.triesLeft == 0 || s.SMLID == 0 {
		return
	}
	t.triesLeft--
	t.timer.Start(trapInterval)
	p := new(transit).load(&wire.Headers{
		LRH: wire.LRH{VL: wire.ManagementVL, SL: s.SMSL, SLID: s.LID, DLID: s.SMLID},
		BTH: wire.BTH{Transport: wire.UD, Op: wire.SendOnly, PKey: ib.DefaultPKey},
	})
	*p.SMP.MAD() = *wire.NewMAD(wire.ClassSubnet, wire.MethodTrap, wire.AttrNotice, 0)
	p.SMP.MAD().SetTID(t.tid)
	wire.Pack(p.SMP.Data()[:], &t.notice)
	end.Send(p)
}

func (a *Agent) repress(end *fabric.Port, m *wire.MAD) {
	for key, t := range a.traps {
		// Linux leaves the upper half of an id to the MAD layer.
		if key.port == end.Num && uint32(t.tid) == uint32(m.TID()) {
			t.triesLeft = 0
		}
	}
}
