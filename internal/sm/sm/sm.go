// Package sm is the built-in subnet manager. It knows the fabric only through
// the SMPs that it sends, like any other, and gives way to any other.
package sm

import (
	"cmp"
	"context"
	"fmt"
	"sync"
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
	sweepJob jobs = 1 << iota
	linkJob       // find the links that have changed
	pollJob       // ask the other managers how they are
	groupJob      // write the multicast tables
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

	policy   partition.Policy
	due      jobs
	idle     chan struct{} // closed when the worker ends; nil without one
	groups   map[ib.LID]bool
	awaiting []func() // the multicast tables
	again    *loop.Timer
	backoff  time.Duration
	suspects map[ib.LID]bool // the switches on which a link is said to have changed
	rivalry
	waiting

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
	m := &Manager{net: port.Node.Net, port: port, policy: policy, groups: map[ib.LID]bool{}, lids: map[ib.GUID]ib.LID{}}
	m.suspects = map[ib.LID]bool{}
	m.net.Causes.AddSource(m.waits)
	m.again, m.poll = m.net.NewTimer(m.Sweep), m.net.NewTimer(func() { m.schedule(pollJob) })
	return m, m.Restart(d, port)
}

// Restart runs the manager again, on its adapter that has been removed and has come back.
func (m *Manager) Restart(d *device.Device, port *mad.Port) error {
	if m.idle != nil {
		return fmt.Errorf("the subnet manager on %v has yet to stop; try again", d)
	}
	m.port, m.last, m.rivals, m.state = port, nil, nil, wire.SMDiscovering
	m.ctx, m.stop = context.WithCancel(context.Background())
	ctx, err := d.Open(device.Owner{Client: "subnet manager"}, hca.Local{}, m.portEvent)
	if err != nil {
		return err
	}
	if err := m.register(ctx); err != nil {
		ctx.Close()
		return err
	}
	port.OpenStandbyISSM(m.displace)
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
	m.admin, err = sa.New(ctx, pool, m.port, sa.Manager{Route: m.routeGroup, Managers: m.managers})
	return err
}

func (m *Manager) portEvent(event ib.EventType, num ib.PortNum) {
	switch {
	case event == ib.EventDeviceFatal:
		m.stop()
		m.again.Stop()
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
		m.trapped(&notice)
	case attr == wire.AttrSMInfo:
		m.answerSMInfo(request)
	default:
		m.explainLocked("refused an SMP for attribute %#x: a manager takes only SMInfo, and traps with a Notice",
			uint16(attr))
		m.smps.Reply(request, wire.StatusBadAttribute)
	}
}

func (m *Manager) trapped(n *wire.Notice) {
	m.admin.Forward(n)
	if n.Trap == wire.TrapCapsChanged && n.Caps&ib.CapIsSM != 0 && !m.port.Owns(n.LID) {
		m.state = wire.SMNotActive // before the newcomer can ask
	}
	switch {
	case n.Trap == wire.TrapLinkChanged:
		m.suspect(n.LID)
	case n.Trap == wire.TrapBadMKey && m.port.Owns(n.LID): // else each sweep would cause the next
		m.explainLocked("cannot manage the port of LID %d: that wants an M_Key which it does not show", n.Issuer)
	default:
		m.Sweep()
	}
}

// suspect has the manager look for changed links soon, among them on the switch of a LID.
func (m *Manager) suspect(lid ib.LID) {
	m.suspects[lid] = true
	m.schedule(linkJob)
}

// Sweep has the manager go over the fabric soon.
func (m *Manager) Sweep() { m.schedule(sweepJob) }

func (m *Manager) routeGroup(lid ib.LID, then func()) {
	m.groups[lid], m.awaiting = true, append(m.awaiting, then)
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
		var suspects map[ib.LID]bool
		m.net.Do(func() {
			due, m.due = m.due, 0
			suspects, m.suspects = m.suspects, map[ib.LID]bool{}
			if due == 0 || m.ctx.Err() != nil {
				close(m.idle)
				due, m.idle = 0, nil
			}
		})
		if due == 0 {
			return
		}
		switch {
		case due&pollJob != 0 && m.pollRivals(), due&sweepJob != 0:
			m.report(m.sweep())
		case due&linkJob != 0:
			done, err := m.followLinks(suspects)
			if !done {
				err = m.sweep()
			}
			m.report(err)
		}
		if due&groupJob != 0 {
			m.updateGroups()
		}
	}
}

// report has a sweep that left something undone repeated in full, ever more seldom.
func (m *Manager) report(err error) {
	const soonest, latest = 100 * time.Millisecond, 30 * time.Second
	if err != nil {
		m.plan = nil
	}
	m.net.Do(func() {
		m.again.Stop()
		if err == nil || m.ctx.Err() != nil {
			m.backoff, m.fault = 0, nil
			return
		}
		if m.fault == nil {
			m.faultSince = time.Now()
		}
		m.fault = err
		m.explainLocked("left a sweep unfinished, and will sweep again: %v", err)
		m.backoff = min(max(soonest, 2*m.backoff), latest)
		m.again.Start(m.backoff)
	})
}

// sweep discovers the fabric and, unless another manager runs, gives out LIDs,
// writes the tables and activates the ports. It does what it can for the nodes
// that answer, and returns the first fault.
func (m *Manager) sweep() error {
	m.plan = nil
	if m.isDisplaced() {
		return nil
	}
	s := m.newSweep()
	s.discover()
	if len(s.Ends) == 0 || !m.elect(s.Ends[1:]) {
		return s.err
	}
	// Whoever was master meanwhile may have changed anything.
	takeover := m.last == nil || s.Ends[0].Info.SMLID != m.last.Ends[0].LID()
	if takeover {
		m.last = nil
	}
	m.net.Do(func() { s.partitions = m.policy })
	s.address()
	var planned *plan
	var routing sync.WaitGroup // it reads only cables and LIDs, which configure leaves alone
	routing.Go(func() { planned = routeAll(s.Subnet) })
	s.configure()
	routing.Wait()
	for _, n := range s.Switches {
		s.writeTable(n)
	}
	s.lookAgain()
	m.net.Do(func() { m.admin.Publish(s.Subnet, s.partitions, takeover) })
	err := m.writeGroups(s.Subnet, nil)
	s.activate()
	m.last, m.lastNodes, m.lastPolicy = s.Subnet, s.nodes, s.partitions
	if s.Ends[0].Node.Switch != nil && !s.partial {
		m.plan = planned
	}
	return cmp.Or(s.err, err)
}
