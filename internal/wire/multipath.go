package wire

import "github.com/verbena-ib/verbena/internal/ib"

// AttrMultiPathRecord is the attribute of a GetMulti, which is answered with PathRecords.
const AttrMultiPathRecord Attribute = 0x3a

// MultiPathRecord asks for paths between two sets of ports (IBA 15.2.5.20). The sources' GIDs follow
// it, and then the destinations'.
type MultiPathRecord struct {
	// Path has the fields that the paths are to have. Its Paths is the most that are wanted in all.
	Path                  PathRecord
	Independence          uint8 // IndependenceSelector: 1 asks for paths that have little in common
	Sources, Destinations uint8 // SGIDCount and DGIDCount
}

// MultiPathCounts is the components SGIDCount and DGIDCount.
const MultiPathCounts ComponentMask = 3 << 19

func (r *MultiPathRecord) layout(c *coder) {
	const lowBits = 56 // of the ServiceID, which is in two parts
	p := &r.Path
	p.layoutProperties(c)
	high := c.number(uint64(p.Service)>>lowBits, 8)
	field(c, &r.Independence, 2)
	c.reserved(6)
	field(c, &r.Sources, 8)
	field(c, &r.Destinations, 8)
	low := c.number(uint64(p.Service)&(1<<lowBits-1), lowBits)
	if c.mode == unpacking {
		p.Service = ib.ServiceID(high<<lowBits | low)
	}
}

// PathComponents returns the components of a PathRecord that those of a MultiPathRecord stand for.
func PathComponents(multi ComponentMask) ComponentMask {
	const (
		shared  = 1<<16 - 1 // RawTraffic to PacketLifeTime, in the same order in both
		before  = 6         // how many components a PathRecord has before those
		service = 1<<16 | 1<<21
	)
	path := (multi & shared) << before
	if multi.Has(service) {
		path |= PathService
	}
	return path
}
