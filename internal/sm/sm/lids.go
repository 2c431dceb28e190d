package sm

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
)

// subnetTimeout is about a second, which opensm also sets.
const subnetTimeout ib.Timeout = 18

// addresses is the part of an end port that the manager decides.
type addresses struct {
	prefix     ib.SubnetPrefix
	lid, smLID ib.LID
	timeout    ib.Timeout
}

func addressesOf(p *subnet.Port) addresses {
	return addresses{p.Info.Prefix, p.Info.LID, p.Info.SMLID, p.Info.SubnetTimeout}
}

// assignLIDs gives each end port its LIDs. A port keeps those that it has, or else
// gets those that it had, and its LMC stays as it is.
func (s *sweep) assignLIDs() {
	s.found = make(map[*subnet.Port]addresses, len(s.EndPorts))
	for _, p := range s.EndPorts {
		s.found[p] = addressesOf(p)
	}
	needy := slices.Clone(s.EndPorts)
	for _, claim := range []func(*subnet.Port) bool{
		func(p *subnet.Port) bool { return p.Info.LID == s.lids[p.GUID] && s.claimLIDs(p, p.Info.LID) },
		func(p *subnet.Port) bool { return s.claimLIDs(p, p.Info.LID) },
		func(p *subnet.Port) bool { return s.claimLIDs(p, s.lids[p.GUID]) },
	} {
		needy = slices.DeleteFunc(needy, claim)
	}
	// The LIDs of ports that are away are given out last.
	away := map[ib.LID]bool{}
	for guid, lid := range s.lids {
		if s.ByGUID[guid] == nil {
			away[lid] = true
		}
	}
	for _, spared := range []map[ib.LID]bool{away, nil} {
		var next [8]ib.LID // by LMC
		needy = slices.DeleteFunc(needy, func(p *subnet.Port) bool {
			for lid := &next[p.Info.LMC]; *lid <= ib.MaxUnicastLID; *lid += ib.LID(p.NumLIDs()) {
				if !spared[*lid] && s.claimLIDs(p, *lid) {
					return true
				}
			}
			return false
		})
	}
	for _, p := range needy {
		p.Info.LID = 0
		s.ok(fmt.Errorf("no LID is left for port %v, whose LMC asks for %d in a row; a subnet has %d",
			p.GUID, p.NumLIDs(), ib.MaxUnicastLID))
	}
	for _, p := range s.EndPorts {
		s.setSubnetSettings(p)
	}
}

// setSubnetSettings gives an end port the settings that all of this manager's have.
func (s *sweep) setSubnetSettings(p *subnet.Port) {
	p.Info.Prefix, p.Info.SMLID, p.Info.SubnetTimeout = ib.LinkLocal, s.EndPorts[0].LID(), subnetTimeout
}

// claimLIDs gives a port the LIDs from one on, if it may have them.
func (s *sweep) claimLIDs(p *subnet.Port, lid ib.LID) bool {
	if lid == 0 || lid > ib.MaxUnicastLID || lid&p.Info.LMC.Mask() != 0 {
		return false
	}
	for i := range ib.LID(p.NumLIDs()) {
		if s.PortByLID(lid+i) != nil {
			return false
		}
	}
	s.ByLID = append(s.ByLID, make([]*subnet.Port, max(0, int(lid)+p.NumLIDs()-len(s.ByLID)))...)
	for i := range ib.LID(p.NumLIDs()) {
		s.ByLID[lid+i] = p
	}
	p.Info.LID, s.lids[p.GUID] = lid, lid
	return true
}
