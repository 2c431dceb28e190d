package sm

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// sweep is the state of one pass over the fabric.
type sweep struct {
	*Manager
	*subnet.Subnet // what it has discovered
	partitions     partition.Policy
	nodes          map[ib.GUID]*subnet.Node
	found          map[*subnet.Port]addresses // what the end ports had before this sweep
	ports          []*subnet.Port             // those that it configures
	unwatched      []*subnet.Node             // the switches on which a link change may leave no sign
	silent         []silentLink
	assumed        map[*subnet.Node]bool // the switches that it has copied from the last sweep
	partial        bool                  // a switch did not answer, or was too many hops away
	err            error                 // the first
}

func (m *Manager) newSweep() *sweep {
	return &sweep{
		Manager: m,
		Subnet:  &subnet.Subnet{ByGUID: map[ib.GUID]*subnet.Port{}},
		nodes:   map[ib.GUID]*subnet.Node{},
		assumed: map[*subnet.Node]bool{},
		found:   map[*subnet.Port]addresses{},
	}
}

// ok reports whether err is nil, and otherwise keeps it if it is the sweep's first error.
func (s *sweep) ok(err error) bool {
	s.err = cmp.Or(s.err, err)
	return err == nil
}

// heavySweep discovers the fabric and, unless another manager runs, assigns LIDs, writes the
// tables and activates the ports. It does what it can for the nodes that answer, and returns the
// first error.
func (m *Manager) heavySweep() error {
	m.plan = nil
	if m.isDisplaced() {
		return nil
	}
	s := m.newSweep()
	s.discover()
	m.net.Do(func() { m.hasAssumed = len(s.silent) > 0 })
	if len(s.EndPorts) == 0 || !m.elect(s.EndPorts[1:]) {
		return s.err
	}
	// Whoever was master meanwhile may have changed anything.
	takeover := m.last == nil || s.EndPorts[0].Info.SMLID != m.last.EndPorts[0].LID()
	if takeover {
		m.last = nil
	}
	m.net.Do(func() { s.partitions = m.policy })
	s.assignLIDs()

	// Routing reads only links and LIDs, which configure leaves alone, so the two run at once.
	var planned *plan
	var routing sync.WaitGroup
	routing.Go(func() { planned = routeAll(s.Subnet) })
	s.configure()
	routing.Wait()
	for _, n := range s.Switches {
		s.writeLFT(n)
	}
	s.recheckLinks()
	m.net.Do(func() { m.admin.Publish(s.Subnet, s.partitions, takeover) })
	err := m.writeGroups(s.Subnet, nil)
	s.activate()

	m.last = s.Subnet
	m.lastNodes = s.nodes
	m.lastPolicy = s.partitions
	if s.EndPorts[0].Node.Switch != nil && !s.partial {
		m.plan = planned
	}
	return cmp.Or(s.err, err)
}

// finishSweep takes a sweep's outcome. After an error it has a heavy sweep follow, with
// exponential backoff.
func (m *Manager) finishSweep(err error) {
	const (
		minBackoff = 100 * time.Millisecond
		maxBackoff = 30 * time.Second
	)
	if err != nil {
		m.plan = nil
	}
	m.net.Do(func() {
		m.retry.Stop()
		if err == nil || m.ctx.Err() != nil {
			m.backoff = 0
			m.lastFailure = nil
			return
		}
		if m.lastFailure == nil {
			m.failingSince = time.Now()
		}
		m.lastFailure = err
		m.explainLocked("left a sweep unfinished, and will sweep again: %v", err)
		m.backoff = min(max(minBackoff, 2*m.backoff), maxBackoff)
		m.retry.Start(m.backoff)
	})
}

// recheckLinks finds the links that have changed since they were read, on switches that did not
// yet know where to send the trap or whose PortStateChange bit has been cleared since. Links that
// were armed just now are as they seem, or else activating them will fail.
func (s *sweep) recheckLinks() {
	for _, n := range s.unwatched {
		if slices.ContainsFunc(n.Ports, s.hasChanged) {
			s.net.Do(func() { s.scheduleLightSweep(n.Ports[0].LID()) })
		}
	}
}

// hasChanged reads a port again, and reports whether its state has changed or its switch has been
// reset.
func (s *sweep) hasChanged(p *subnet.Port) bool {
	if p.Info.State == ib.PortArmed || s.err != nil { // an error brings another sweep anyway
		return false
	}
	now, ok := get[wire.PortInfo](s, p.Route, wire.AttrPortInfo, uint32(p.Num))
	wasReset := p.Num == 0 && now.SMLID != p.Info.SMLID
	return ok && (now.State != p.Info.State || wasReset)
}

// previousIfOurs is like previous, but returns nil if the port has been reset or has had another
// manager since. Only otherwise does it still hold what the last sweep wrote.
func (s *sweep) previousIfOurs(p *subnet.Port) *subnet.Port {
	if s.last == nil || s.found[p.EndPort()].smLID != s.last.EndPorts[0].LID() {
		return nil
	}
	return s.previous(p)
}

// previous returns a port as the last sweep left it, or nil.
func (s *sweep) previous(p *subnet.Port) *subnet.Port {
	end := p.EndPort()
	if s.last == nil || s.last.ByGUID[end.GUID] == nil {
		return nil
	}
	if ports := s.last.ByGUID[end.GUID].Node.Ports; int(p.Num) < len(ports) {
		return ports[p.Num]
	}
	return nil
}
