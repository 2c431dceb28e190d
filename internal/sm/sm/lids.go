package sm

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
)

// subnetTimeout is about a second, which opensm also sets.
const subnetTimeout ib.Timeout = 18

// addresses holds the fields of an end port's PortInfo that the manager assigns.
type addresses struct {
	prefix     ib.SubnetPrefix
	lid, smLID ib.LID
	timeout    ib.Timeout
}

func addressesOf(p *subnet.Port) addresses {
	return addresses{
		prefix:  p.Info.Prefix,
		lid:     p.Info.LID,
		smLID:   p.Info.SMLID,
		timeout: p.Info.SubnetTimeout,
	}
}

// assignLIDs gives each end port its LIDs. A port keeps those that it has, or else gets those that
// it had, and its LMC stays as it is.
func (s *sweep) assignLIDs() {
	s.found = make(map[*subnet.Port]addresses, len(s.EndPorts))
	for _, p := range s.EndPorts {
		s.found[p] = addressesOf(p)
	}

	// Where ports contend for a LID, the better claim wins: first a port that has the LID from this
	// manager, then one that has it from elsewhere, and then one that had it once.
	pending := slices.Clone(s.EndPorts)
	pending = slices.DeleteFunc(pending, func(p *subnet.Port) bool {
		return p.Info.LID == s.lids[p.GUID] && s.claimLIDs(p, p.Info.LID)
	})
	pending = slices.DeleteFunc(pending, func(p *subnet.Port) bool {
		return s.claimLIDs(p, p.Info.LID)
	})
	pending = slices.DeleteFunc(pending, func(p *subnet.Port) bool {
		return s.claimLIDs(p, s.lids[p.GUID])
	})

	// The LIDs of ports that are away are given out last.
	away := map[ib.LID]bool{}
	for guid, lid := range s.lids {
		if s.ByGUID[guid] == nil {
			away[lid] = true
		}
	}
	pending = s.assignFreeLIDs(pending, away)
	pending = s.assignFreeLIDs(pending, nil)

	for _, p := range pending {
		p.Info.LID = 0
		s.ok(fmt.Errorf("no LID is left for port %v, whose LMC asks for %d in a row; "+
			"a subnet has %d", p.GUID, p.NumLIDs(), ib.MaxUnicastLID))
	}
	for _, p := range s.EndPorts {
		s.setSubnetSettings(p)
	}
}

// assignFreeLIDs gives ports the lowest free LIDs that are not reserved, and returns the ports for
// which none are left.
func (s *sweep) assignFreeLIDs(ports []*subnet.Port, reserved map[ib.LID]bool) []*subnet.Port {
	var next [8]ib.LID // where the search goes on, for each LMC
	return slices.DeleteFunc(ports, func(p *subnet.Port) bool {
		for lid := &next[p.Info.LMC]; *lid <= ib.MaxUnicastLID; *lid += ib.LID(p.NumLIDs()) {
			if !reserved[*lid] && s.claimLIDs(p, *lid) {
				return true
			}
		}
		return false
	})
}

// setSubnetSettings gives an end port the settings that are the same throughout the subnet.
func (s *sweep) setSubnetSettings(p *subnet.Port) {
	p.Info.Prefix = ib.LinkLocal
	p.Info.SMLID = s.EndPorts[0].LID()
	p.Info.SubnetTimeout = subnetTimeout
}

// claimLIDs gives a port a base LID and those that follow from its LMC. It reports false if they
// are invalid, misaligned or taken.
func (s *sweep) claimLIDs(p *subnet.Port, lid ib.LID) bool {
	if lid == 0 || lid > ib.MaxUnicastLID || lid&p.Info.LMC.Mask() != 0 {
		return false
	}
	for i := range ib.LID(p.NumLIDs()) {
		if s.PortByLID(lid+i) != nil {
			return false
		}
	}
	if missing := int(lid) + p.NumLIDs() - len(s.ByLID); missing > 0 {
		s.ByLID = append(s.ByLID, make([]*subnet.Port, missing)...)
	}
	for i := range ib.LID(p.NumLIDs()) {
		s.ByLID[lid+i] = p
	}
	p.Info.LID = lid
	s.lids[p.GUID] = lid
	return true
}
