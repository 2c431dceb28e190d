// Package sm is the built-in subnet manager. It knows the fabric only through
// the SMPs that it sends, like any other, and gives way to any other.
package sm

import (
	"context"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/sa"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// jobs is a set of things that the worker has to do.
type jobs uint8

const (
	heavySweepJob jobs = 1 << iota
	lightSweepJob      // find the links that have changed
	pollJob            // ask the other managers how they are
	groupJob           // write the multicast tables
)

// poolSize bounds the administrator's responses that are under way.
const poolSize = 256 << 20

// Manager is a subnet manager with its administrator. It has a goroutine, the
// worker, only while there is work. Unless they say otherwise, its methods need
// the fabric's Loop held.
type Manager struct {
	net   *fabric.Network
	port  *mad.Port
	smps  *mad.Endpoint
	admin *sa.Administrator
	ctx   context.Context // ends with the manager
	stop  func()

	policy        partition.Policy
	due           jobs
	idle          chan struct{} // closed when the worker ends; nil without one
	changedGroups map[ib.LID]bool
	afterMFTs     []func() // the multicast tables
	retry         *loop.Timer
	backoff       time.Duration
	trapSources   map[ib.LID]bool // the switches on which a link is said to have changed
	election
	sweepFailure

	// Only the worker uses these.
	last       *subnet.Subnet
	lastNodes  map[ib.GUID]*subnet.Node
	lastPolicy partition.Policy
	plan       *plan // nil unless last is all that there is, and all of it is configured
	surveys    uint64
	lids       map[ib.GUID]ib.LID
}

// Start runs a manager on a port of a device, until that is removed.
func Start(d *device.Device, port *mad.Port, policy partition.Policy) (*Manager, error) {
	m := &Manager{net: port.Node.Net, port: port, policy: policy, changedGroups: map[ib.LID]bool{}, lids: map[ib.GUID]ib.LID{}}
	m.trapSources = map[ib.LID]bool{}
	m.net.Causes.AddSource(m.waits)
	m.retry, m.poll = m.net.NewTimer(m.Sweep), m.net.NewTimer(func() { m.schedule(pollJob) })
	return m, m.Restart(d, port)
}

// Restart runs the manager again, on its adapter that has been removed and has come back.
func (m *Manager) Restart(d *device.Device, port *mad.Port) error {
	if m.idle != nil {
		return fmt.Errorf("the subnet manager on %v has yet to stop; try again", d)
	}
	m.port, m.last, m.remotes, m.state = port, nil, nil, wire.SMDiscovering
	m.ctx, m.stop = context.WithCancel(context.Background())
	ctx, err := d.Open(device.Owner{Client: "subnet manager"}, hca.Local{}, m.portEvent)
	if err != nil {
		return err
	}
	if err := m.register(ctx); err != nil {
		ctx.Close()
		return err
	}
	port.OpenStandbyISSM(m.setDisplaced)
	m.Sweep()
	return nil
}

func (m *Manager) register(ctx *device.Context) error {
	pool, err := mad.NewPool(ctx, poolSize)
	if err != nil {
		return err
	}
	for _, class := range []wire.Class{wire.ClassSubnet, wire.ClassDirected} {
		var agent *mad.Agent
		agent, err = m.port.Register(ctx, pool, mad.Registration{
			Class: class, Version: 1, Methods: mad.MethodsOf(wire.MethodGet, wire.MethodSet, wire.MethodTrap),
			Fallback: true, Receive: m.receive,
		})
		if err != nil {
			return err
		}
		m.smps = agent.HW()
	}
	m.admin, err = sa.New(ctx, pool, m.port, sa.Manager{RouteGroup: m.routeGroup, Managers: m.smRecords})
	return err
}

func (m *Manager) portEvent(event ib.EventType, num ib.PortNum) {
	switch {
	case event == ib.EventDeviceFatal:
		m.stop()
		m.retry.Stop()
		m.poll.Stop()
	case num == m.port.Num && (event == ib.EventLinkUp || event == ib.EventPortError):
		m.Sweep()
	}
}

func (m *Manager) receive(request *mad.Message) {
	smp := (*wire.SMP)(request.MAD())
	switch attr := smp.MAD().Attribute(); {
	case smp.MAD().Method() == wire.MethodTrap && attr == wire.AttrNotice:
		notice := wire.Unpack[wire.Notice](smp.Data()[:])
		m.smps.Reply(request, wire.StatusOK)
		m.handleTrap(&notice)
	case attr == wire.AttrSMInfo:
		m.answerSMInfo(request)
	default:
		m.explainLocked("refused an SMP for attribute %#x: a manager takes only SMInfo, and traps with a Notice",
			uint16(attr))
		m.smps.Reply(request, wire.StatusBadAttribute)
	}
}

func (m *Manager) handleTrap(n *wire.Notice) {
	m.admin.Forward(n)
	if n.Trap == wire.TrapCapsChanged && n.Caps&ib.CapIsSM != 0 && !m.port.Owns(n.LID) {
		m.state = wire.SMNotActive // before the newcomer can ask
	}
	switch {
	case n.Trap == wire.TrapLinkChanged:
		m.scheduleLightSweep(n.LID)
	case n.Trap == wire.TrapBadMKey && m.port.Owns(n.LID): // else each sweep would cause the next
		m.explainLocked("cannot manage the port of LID %d: that wants an M_Key which it does not show", n.Issuer)
	default:
		m.Sweep()
	}
}

// scheduleLightSweep has the manager look for changed links soon, among them on the switch of a LID.
func (m *Manager) scheduleLightSweep(lid ib.LID) {
	m.trapSources[lid] = true
	m.schedule(lightSweepJob)
}

// Sweep has the manager go over the fabric soon.
func (m *Manager) Sweep() { m.schedule(heavySweepJob) }

func (m *Manager) routeGroup(lid ib.LID, then func()) {
	m.changedGroups[lid], m.afterMFTs = true, append(m.afterMFTs, then)
	m.schedule(groupJob)
}

func (m *Manager) schedule(j jobs) {
	if m.due |= j; m.idle == nil && m.ctx.Err() == nil {
		m.idle = make(chan struct{})
		go m.work()
	}
}

// Settled waits until the manager has nothing to do. It takes the Loop itself.
func (m *Manager) Settled(ctx context.Context) error {
	var idle chan struct{}
	if m.net.Do(func() { idle = m.idle }); idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Manager) work() {
	for {
		var due jobs
		var trapSources map[ib.LID]bool
		m.net.Do(func() {
			due, m.due = m.due, 0
			trapSources, m.trapSources = m.trapSources, map[ib.LID]bool{}
			if due == 0 || m.ctx.Err() != nil {
				close(m.idle)
				due, m.idle = 0, nil
			}
		})
		if due == 0 {
			return
		}
		switch {
		case due&pollJob != 0 && m.pollRemotes(), due&heavySweepJob != 0:
			m.finishSweep(m.heavySweep())
		case due&lightSweepJob != 0:
			done, err := m.tryLightSweep(trapSources)
			if !done {
				err = m.heavySweep()
			}
			m.finishSweep(err)
		}
		if due&groupJob != 0 {
			m.updateGroups()
		}
	}
}
