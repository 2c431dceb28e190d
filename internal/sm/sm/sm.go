// Package sm is the built-in subnet manager (SM, IBA chapter 14), which does what opensm does on a
// cluster. Like any SM, it knows the fabric only through the SMPs that it sends. It yields to any
// other SM that runs on the subnet.
//
// Start with heavySweep in sweep.go, which takes these steps:
//
//	discover.go   find the nodes and links by directed route
//	remote.go     poll the other managers, and go on only as the master
//	lids.go       assign LIDs
//	route.go      compute the linear forwarding tables (LFTs), by the rule in updown.go
//	configure.go  write PortInfo and the LFTs, and take the ports to Active
//	pkeys.go      write the P_Key tables
//	multicast.go  write the multicast forwarding tables (MFTs)
//
// When a link goes down or comes back, a light sweep (lightsweep.go) is tried first. Like opensm's,
// it asks each switch whether a port has changed (survey.go). Unlike opensm's, it then repairs the
// affected routes itself (reroute.go), from the cabling that the last heavy sweep saved (plan.go).
//
// Sweeps run on a worker goroutine, which takes the fabric's Loop only to send an SMP or to touch
// shared state. Everything else needs the Loop held, unless it says otherwise.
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
	heavySweepJob jobs = 1 << iota // discover and configure the whole subnet
	lightSweepJob                  // find the links that have changed
	pollJob                        // poll the remote managers
	groupJob                       // write the MFTs of the groups that have changed
)

// poolSize bounds the bytes of the SA's responses that are under way.
const poolSize = 256 << 20

// Manager is a subnet manager with its subnet administrator (SA). It has a goroutine, the worker,
// only while there is work. Unless they say otherwise, its methods need the fabric's Loop held.
type Manager struct {
	net   *fabric.Network
	port  *mad.Port
	smps  *mad.Endpoint
	admin *sa.Administrator
	ctx   context.Context // ends with the manager
	stop  func()

	opened      *device.Context // holds the agents
	removeWaits func()          // takes the manager out of the fabric's waits

	// The Loop guards these.
	policy        partition.Policy
	due           jobs
	idle          chan struct{}   // closed when the worker ends; nil without one
	changedGroups map[ib.LID]bool // by multicast LID
	afterMFTs     []func()        // to be called once those groups are routed
	retry         *loop.Timer     // repeats a sweep that has failed
	backoff       time.Duration   // that timer's last delay
	trapSources   map[ib.LID]bool // the switches on which a link is said to have changed
	election
	sweepFailure

	// Only the worker uses these.
	last       *subnet.Subnet // the result of the last sweep
	lastNodes  map[ib.GUID]*subnet.Node
	lastPolicy partition.Policy
	plan       *plan              // nil unless last is all that there is, and all of it is configured
	surveys    uint64             // how many light sweeps have begun
	lids       map[ib.GUID]ib.LID // each port's last LID, as in opensm's guid2lid
}

// Start runs a manager on a port of a device, until the device is removed.
func Start(d *device.Device, port *mad.Port, policy partition.Policy) (*Manager, error) {
	m := &Manager{
		net:           port.Node.Net,
		port:          port,
		policy:        policy,
		changedGroups: map[ib.LID]bool{},
		trapSources:   map[ib.LID]bool{},
		lids:          map[ib.GUID]ib.LID{},
	}
	m.removeWaits = m.net.Causes.AddSource(m.waits)
	m.retry = m.net.NewTimer(m.Sweep)
	m.poll = m.net.NewTimer(func() { m.schedule(pollJob) })
	return m, m.Restart(d, port)
}

// Restart runs the manager again after its device has been removed and has come back.
func (m *Manager) Restart(d *device.Device, port *mad.Port) error {
	if m.idle != nil {
		return fmt.Errorf("the subnet manager on %v has yet to stop; try again", d)
	}
	m.port = port
	m.last = nil
	m.remotes = nil
	m.state = wire.SMDiscovering
	m.ctx, m.stop = context.WithCancel(context.Background())
	ctx, err := d.Open(device.Owner{Client: "subnet manager"}, hca.Local{}, m.portEvent)
	if err != nil {
		return err
	}
	if err := m.register(ctx); err != nil {
		ctx.Close()
		return err
	}
	m.opened = ctx
	port.OpenStandbyISSM(m.setDisplaced)
	m.Sweep()
	return nil
}

// register registers the MAD agents of the SM and the SA.
func (m *Manager) register(ctx *device.Context) error {
	pool, err := mad.NewPool(ctx, poolSize)
	if err != nil {
		return err
	}
	for _, class := range []wire.Class{wire.ClassSubnet, wire.ClassDirected} {
		var agent *mad.Agent
		agent, err = m.port.Register(ctx, pool, mad.Registration{
			Class:    class,
			Version:  1,
			Methods:  mad.MethodsOf(wire.MethodGet, wire.MethodSet, wire.MethodTrap),
			Fallback: true,
			Receive:  m.receive,
		})
		if err != nil {
			return err
		}
		m.smps = agent.HW()
	}
	m.admin, err = sa.New(ctx, pool, m.port,
		sa.Manager{RouteGroup: m.routeGroup, Read: m.read, Managers: m.smRecords})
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

// receive handles the SMPs that are meant for an SM rather than for the port's agent.
func (m *Manager) receive(request *mad.Message) {
	smp := (*wire.SMP)(request.MAD())
	attr := smp.MAD().Attribute()
	switch {
	case smp.MAD().Method() == wire.MethodTrap && attr == wire.AttrNotice:
		notice := wire.Unpack[wire.Notice](smp.Data()[:])
		m.smps.Reply(request, wire.StatusOK)
		m.handleTrap(&notice)
	case attr == wire.AttrSMInfo:
		m.answerSMInfo(request)
	default:
		m.explainLocked("refused an SMP for attribute %#x: "+
			"a manager takes only SMInfo, and traps with a Notice", uint16(attr))
		m.smps.Reply(request, wire.StatusBadAttribute)
	}
}

// handleTrap forwards a trap to its subscribers, and starts the sweep that it calls for.
func (m *Manager) handleTrap(n *wire.Notice) {
	m.admin.Forward(n)
	if n.Trap == wire.TrapCapsChanged && n.Caps&ib.CapIsSM != 0 && !m.port.Owns(n.LID) {
		m.state = wire.SMNotActive // before the new SM can poll this one
	}
	switch {
	case n.Trap == wire.TrapLinkChanged:
		m.scheduleLightSweep(n.LID)
	case n.Trap.IsLinkError(): // the link is still up, so a sweep would find nothing
	case n.Trap == wire.TrapBadMKey && m.port.Owns(n.LID): // else each sweep would cause the next
		m.explainLocked("cannot manage the port of LID %d: "+
			"that wants an M_Key which it does not show", n.Issuer)
	default:
		m.Sweep()
	}
}

// scheduleLightSweep asks for a light sweep, which is to read all ports of the switch that has a
// LID.
func (m *Manager) scheduleLightSweep(lid ib.LID) {
	m.trapSources[lid] = true
	m.schedule(lightSweepJob)
}

// Sweep schedules a heavy sweep. It does not wait for it.
func (m *Manager) Sweep() { m.schedule(heavySweepJob) }

// SweepIfUnsure schedules a heavy sweep now if the last one left anything undone or unseen.
// It is for when a link has got better, of which no trap tells.
func (m *Manager) SweepIfUnsure() {
	if m.lastFailure != nil || m.hasAssumed {
		m.Sweep()
	}
}

// routeGroup schedules a multicast group's routing, and has then called once that is done.
func (m *Manager) routeGroup(lid ib.LID, then func()) {
	m.changedGroups[lid] = true
	m.afterMFTs = append(m.afterMFTs, then)
	m.schedule(groupJob)
}

// schedule adds jobs, and starts the worker if there is none.
func (m *Manager) schedule(j jobs) {
	m.due |= j
	if m.idle == nil && m.ctx.Err() == nil {
		m.idle = make(chan struct{})
		go m.work()
	}
}

// Settled waits until the manager has nothing to do. It takes the Loop itself.
func (m *Manager) Settled(ctx context.Context) error {
	var idle chan struct{}
	m.net.Do(func() { idle = m.idle })
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// work is the worker. It runs until no job is due.
func (m *Manager) work() {
	for {
		due, trapSources := m.takeJobs()
		if due == 0 {
			return
		}
		if due&pollJob != 0 && m.pollRemotes() {
			due |= heavySweepJob
		}
		switch {
		case due&heavySweepJob != 0:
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

// takeJobs hands the worker what is due. If that is nothing, the worker counts as ended. It takes
// the Loop itself.
func (m *Manager) takeJobs() (due jobs, trapSources map[ib.LID]bool) {
	m.net.Do(func() {
		due, m.due = m.due, 0
		trapSources, m.trapSources = m.trapSources, map[ib.LID]bool{}
		if due == 0 || m.ctx.Err() != nil {
			due = 0
			close(m.idle)
			m.idle = nil
		}
	})
	return due, trapSources
}
