package sa

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxMultiPaths is the most that NumbPath can ask for, and what a query without it gets.
const maxMultiPaths = 127

// listMultiPaths serves a GetMulti. It takes one path of each pair of ports before it takes a second
// of any, and first the pairs that have no port in common.
func (q *query) listMultiPaths() {
	want := wire.Unpack[wire.MultiPathRecord](q.template)
	sources, targets := q.multiPathEnds(&want)
	if q.status != wire.StatusOK {
		return
	}
	asked := q.mask
	q.mask = wire.PathComponents(asked)
	most := maxMultiPaths
	if q.mask.Has(wire.PathPaths) && want.Path.Paths != 0 {
		most = int(want.Path.Paths)
	}
	q.mask |= wire.PathPaths
	want.Path.Paths = uint8(most)

	var pairs [][]byte // the records of each pair that has any
	for i := 0; i < len(sources)*len(targets) && len(pairs) < most; i++ {
		a, b := pairInTurn(i, len(sources), len(targets))
		if q.maySee(sources[a]) && q.maySee(targets[b]) && sources[a].LID() != 0 {
			q.pathsBetween(sources[a], targets[b], &want.Path)
		}
		if q.table != nil {
			pairs = append(pairs, q.table)
			q.table = nil
		}
	}
	for i := 0; len(pairs) > 0 && most > 0; most-- {
		i %= len(pairs)
		q.table = append(q.table, pairs[i][:q.stride]...)
		pairs[i] = pairs[i][q.stride:]
		if len(pairs[i]) == 0 {
			pairs = slices.Delete(pairs, i, i+1)
		} else {
			i++
		}
	}
	q.mask = asked
}

// multiPathEnds returns the ports whose GIDs follow a MultiPathRecord, or refuses the query.
func (q *query) multiPathEnds(want *wire.MultiPathRecord) (sources, targets []*subnet.Port) {
	const gidSize = len(ib.GID{})
	count := int(want.Sources) + int(want.Destinations)
	gids := q.Bytes[min(len(q.Bytes), wire.SAHeaderSize+wire.Size(want)):]
	switch {
	case !q.mask.Has(wire.MultiPathCounts):
		q.refuse(wire.StatusTooFewComponents, "it needs the components SGIDCount and DGIDCount")
		return nil, nil
	case want.Sources == 0 || want.Destinations == 0 || len(gids) < count*gidSize:
		q.refuse(wire.StatusInvalidRequest,
			"it needs a source and a destination, and as many GIDs as SGIDCount and DGIDCount say")
		return nil, nil
	}
	for i := range count {
		gid := ib.GID(gids[i*gidSize:])
		p := q.subnet.PortByGID(gid)
		if p == nil {
			q.refuse(wire.StatusInvalidGID, "no port that the manager can reach has the GID %v", gid)
			return nil, nil
		}
		ends := &targets
		if i < int(want.Sources) {
			ends = &sources
		}
		if !slices.Contains(*ends, p) {
			*ends = append(*ends, p)
		}
	}
	return sources, targets
}
