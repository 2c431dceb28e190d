// Package sm is the built-in subnet manager. It knows the fabric only through
// the SMPs that it sends, like any other.
package sm

import (
	"context"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// subnetTimeout is the encoding of about a second, which opensm also sets.
const subnetTimeout = 18

// sweep is one pass over the fabric.
type sweep struct {
	port   *mad.Port
	nodes  []*node // nearest first
	byGUID map[ib.GUID]*node
	ends   []*port // the ports that get LIDs; the manager's own is first
	top    ib.LID
}

// Sweep discovers what can be reached from a port, gives out LIDs, writes the
// forwarding tables and activates the ports. Ports keep the LIDs that they have.
func Sweep(ctx context.Context, from *mad.Port) error {
	s := &sweep{port: from, byGUID: map[ib.GUID]*node{}}
	for _, step := range []func(context.Context) error{s.discover, s.address, s.route, s.activate} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("subnet manager: %w", err)
		}
	}
	return nil
}

// path is a directed route.
type path []ib.PortNum

// call gets an attribute or, given a value, sets it.
func (s *sweep) call(ctx context.Context, to path, attr wire.Attribute, modifier uint32, value *wire.SMPData) (*wire.SMPData, error) {
	method := wire.MethodGet
	if value != nil {
		method = wire.MethodSet
	}
	smp := wire.NewDirectedSMP(method, attr, modifier, to)
	if value != nil {
		*smp.Data() = *value
	}
	patience := mad.Patience{Timeout: 100 * time.Millisecond, Retries: 7}
	response, err := s.port.Call(ctx, smp.MAD(), mad.Address{LID: ib.PermissiveLID}, patience)
	if err == nil && response.Status() != wire.StatusOK {
		err = fmt.Errorf("attribute %#x has status %#x", uint16(attr), uint16(response.Status()))
	}
	if err != nil {
		return nil, fmt.Errorf("directed route %v: %w", to, err)
	}
	return (*wire.SMP)(response).Data(), nil
}

// address gives each end port a LID.
func (s *sweep) address(context.Context) error {
	taken := map[ib.LID]bool{0: true}
	var without []*port
	for _, p := range s.ends {
		if taken[p.info.LID] {
			without = append(without, p)
		}
		taken[p.info.LID] = true
	}
	var free ib.LID
	for _, p := range without {
		for free++; taken[free]; {
			free++
		}
		if free > ib.MaxUnicastLID {
			return fmt.Errorf("%d ports need LIDs, and there are only %d", len(s.ends), ib.MaxUnicastLID)
		}
		p.info.LID = free
	}
	for _, p := range s.ends {
		p.info.Prefix, p.info.LMC = ib.LinkLocal, 0
		p.info.SMLID, p.info.SubnetTimeout = s.ends[0].info.LID, subnetTimeout
		s.top = max(s.top, p.info.LID)
	}
	return nil
}

// activate writes each port's settings while arming it, and then activates them all.
func (s *sweep) activate(ctx context.Context) error {
	for _, state := range []ib.PortState{ib.PortArmed, ib.PortActive} {
		for _, n := range s.nodes {
			for _, p := range n.ports {
				if p == nil || p.info.State == ib.PortDown {
					continue
				}
				if err := s.raise(ctx, p, state); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *sweep) raise(ctx context.Context, p *port, state ib.PortState) error {
	info := p.info
	if info.State, info.Phys = state, 0; p.info.State >= state {
		info.State = 0
	}
	if p.peer != nil {
		info.NeighborMTU = min(info.MTUCap, p.peer.info.MTUCap)
	}
	var value wire.SMPData
	info.Put(&value)
	_, err := s.call(ctx, p.path, wire.AttrPortInfo, uint32(p.num), &value)
	if err != nil && info.State != 0 {
		// If a response was lost, the retry found the step already taken.
		if now, getErr := s.call(ctx, p.path, wire.AttrPortInfo, uint32(p.num), nil); getErr == nil && now.PortInfo().State == state {
			return nil
		}
	}
	return err
}
