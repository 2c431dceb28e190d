package sma

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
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
	port   ib.PortNum // the end port that sends it
	number wire.Trap
	link   ib.PortNum // for a trap about a link's errors, the port that has the link
}

// trap is the latest notice of its kind from one port.
type trap struct {
	notice     wire.Notice
	tid        wire.TID
	triesLeft  int
	due        bool // it will be sent before the Loop is released
	timer      *loop.Timer
	removeWait func() // takes it out of the fabric's waits; nil unless it awaits a TrapRepress
}

// stopWaiting ends the wait for the trap to be repressed.
func (t *trap) stopWaiting() {
	t.triesLeft = 0
	if t.removeWait != nil {
		t.removeWait()
		t.removeWait = nil
	}
}

// PortChanged raises the traps that a change of a port calls for. A node that is switched off also
// loses its M_Keys.
func (a *Agent) PortChanged(port *fabric.Port, old fabric.Settings) {
	now, end := port.Settings(), port.End()
	if a.node.Off() && port == end {
		a.mkeys[port.Num] = mkeyState{}
	}
	if port != end && (now.State == ib.PortDown) != (old.State == ib.PortDown) {
		a.raiseTrap(end, wire.Notice{Type: wire.NoticeUrgent, Trap: wire.TrapLinkChanged, LID: end.LID(0)})
	}
	if now.Services != old.Services {
		a.raiseTrap(end, wire.Notice{
			Type: wire.NoticeInfo, Trap: wire.TrapCapsChanged, LID: end.LID(0), Caps: end.Caps(),
		})
	}
}

// DescriptionChanged raises the trap that has the subnet manager read the NodeDescription again.
func (a *Agent) DescriptionChanged() {
	for _, end := range a.node.EndPorts() {
		if end.Settings().State != ib.PortDown {
			a.raiseTrap(end, wire.Notice{
				Type: wire.NoticeInfo, Trap: wire.TrapCapsChanged, LID: end.LID(0), Caps: end.Caps(),
				DescriptionChanged: true,
			})
		}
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
	a.raiseTrap(port.End(), n)
}

// LinkFailing raises a trap about the errors on a port's link.
func (a *Agent) LinkFailing(port *fabric.Port, number wire.Trap) {
	end := port.End()
	a.raiseTrap(end, wire.Notice{Type: wire.NoticeUrgent, Trap: number, LID: end.LID(0), Port: port.Num})
}

// raiseTrap has an end port send a notice to its subnet manager, if it has one, before the Loop is
// released.
func (a *Agent) raiseTrap(end *fabric.Port, notice wire.Notice) {
	key := trapKey{port: end.Num, number: notice.Trap}
	if notice.Trap.IsLinkError() {
		key.link = notice.Port
	}
	comesInFloods := notice.Type == wire.NoticeSecurity || notice.Trap.IsLinkError()
	t := a.traps[key]
	switch {
	case end.Settings().SMLID == 0:
		return
	case t == nil:
		t = new(trap)
		t.timer = a.node.Net.NewTimer(func() { a.repeatTrap(end, t) })
		if a.traps == nil {
			a.traps = map[trapKey]*trap{}
		}
		a.traps[key] = t
	case comesInFloods && t.timer.Running():
		return
	}
	a.lastTID++
	notice.Generic = true
	notice.Producer = wire.Producer(a.node.Type)
	notice.Issuer = end.LID(0)
	t.notice = notice
	t.tid = a.lastTID
	t.triesLeft = trapTries
	if !t.due {
		t.due = true
		a.node.Net.Defer(loop.Func(func() { a.sendTrap(end, t) }))
	}
}

// repeatTrap runs when a trap's timer ends, and sends it again or gives up.
func (a *Agent) repeatTrap(end *fabric.Port, t *trap) {
	causes := &a.node.Net.Causes
	manager := end.Settings().SMLID
	switch {
	case t.removeWait == nil || manager == 0:
		t.stopWaiting()
	case t.triesLeft == 0:
		causes.Addf("%v gave up on trap %d, which the subnet manager at LID %d did not repress in %d tries",
			end, t.notice.Trap, manager, trapTries)
		t.stopWaiting()
	default:
		causes.Addf("%v sent trap %d again, as the subnet manager at LID %d did not repress it within %v",
			end, t.notice.Trap, manager, trapInterval)
		a.sendTrap(end, t)
	}
}

// addTrapWait has the fabric list a trap as waiting.
func addTrapWait(end *fabric.Port, t *trap) (remove func()) {
	since := time.Now()
	return end.Node.Net.Causes.AddSource(func() []cause.Wait {
		what := fmt.Sprintf("the subnet manager at LID %d to repress trap %d",
			end.Settings().SMLID, t.notice.Trap)
		return []cause.Wait{{Who: "port " + end.String(), For: what, Since: since}}
	})
}

func (a *Agent) sendTrap(end *fabric.Port, t *trap) {
	s := end.Settings()
	t.due = false
	if t.triesLeft == 0 || s.SMLID == 0 {
		return
	}
	t.triesLeft--
	if t.removeWait == nil {
		t.removeWait = addTrapWait(end, t)
	}
	t.timer.Start(trapInterval)
	p := new(smpBuffer).newPacket(&wire.Headers{
		LRH: wire.LRH{VL: wire.ManagementVL, SL: s.SMSL, SLID: s.LID, DLID: s.SMLID},
		BTH: wire.BTH{Transport: wire.UD, Op: wire.SendOnly, PKey: ib.DefaultPKey},
	})
	*p.smp.MAD() = *wire.NewMAD(wire.ClassSubnet, wire.MethodTrap, wire.AttrNotice, 0)
	p.smp.MAD().SetTID(t.tid)
	wire.Pack(p.smp.Data()[:], &t.notice)
	end.Send(p.Packet)
}

// repress takes a TrapRepress, which stops the trap with the same transaction id from being
// repeated.
func (a *Agent) repress(end *fabric.Port, m *wire.MAD) {
	// A TrapRepress for a trap that a later one has replaced is no mistake.
	if id := uint32(m.TID()); id == 0 || id > uint32(a.lastTID) {
		a.node.Net.Causes.Addf(
			"%v ignored %s: it must have the transaction id of a trap that the node has sent",
			end, m.Describe())
	}
	for key, t := range a.traps {
		// Linux leaves the upper half of an id to the MAD layer.
		if key.port == end.Num && uint32(t.tid) == uint32(m.TID()) {
			t.stopWaiting()
		}
	}
}
