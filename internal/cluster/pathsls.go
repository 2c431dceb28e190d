package cluster

// This file asks a subnet's administrator which SL each pair of ports uses. opensm's lash, dfsssp and
// torus-2QoS avoid credit loops by that choice.

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/routecheck"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// maxAskers is the most ports of a subnet that all ask for their paths. The records grow with
	// its square, so in a larger subnet one port asks for all of its switch.
	maxAskers = 2048
	// pathsTimeout covers all tries of one port's query.
	pathsTimeout = 20 * time.Second
)

// askForSLs returns the SLs, or nil for SL 0 everywhere, and a note of what it has had to assume.
// It takes the Loop itself.
func (c *Cluster) askForSLs(s *checkedSubnet) (_ routecheck.SLs, note string) {
	var askers [][]*fabric.Port
	var isBuiltIn, isManaged bool
	c.Net.Do(func() {
		isBuiltIn = s.manager != nil && s.manager.IsMaster()
		isManaged = slices.ContainsFunc(s.ends, func(p *fabric.Port) bool { return p.Caps()&ib.CapIsSM != 0 })
		askers = groupAskers(s.adapters)
	})
	where := fmt.Sprintf("in the subnet of %v", s.adapters[0])
	switch {
	case isBuiltIn:
		return nil, ""
	case !isManaged:
		return nil, "no manager runs " + where + " to ask for SLs, so every pair is taken to use SL 0"
	case len(s.adapters) > maxAskers:
		note = fmt.Sprintf("there are over %d ports %s, so all of a switch are taken to use the same SLs",
			maxAskers, where)
	}
	sls := routecheck.SLs{}
	for _, ports := range askers {
		table, err := c.slsFrom(ports[0])
		if err != nil {
			return nil, fmt.Sprintf("%v got no paths from its manager (%v), so every pair is taken to use SL 0",
				ports[0], err)
		}
		for _, p := range ports {
			sls[p] = table
		}
	}
	return sls, note
}

// groupAskers returns the ports that can reach their manager, in groups whose first asks for all.
func groupAskers(ports []*fabric.Port) (groups [][]*fabric.Port) {
	indexes := map[*fabric.Node]int{}
	for _, p := range ports {
		if !reachesManager(p) {
			continue
		}
		i, known := indexes[p.Peer().Node]
		if !known || len(ports) <= maxAskers {
			i = len(groups)
			indexes[p.Peer().Node] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], p)
	}
	return groups
}

func reachesManager(p *fabric.Port) bool {
	settings := p.Settings()
	there := p.FollowLID(settings.SMLID, settings.SMSL)
	return p.Peer() != nil && there.Why == "" && there.End.FollowLID(settings.LID, settings.SMSL).Why == ""
}

// slsFrom has a port ask for its paths, and returns their SLs by LID. It takes the Loop itself.
func (c *Cluster) slsFrom(p *fabric.Port) (sls []ib.SL, err error) {
	var paths []wire.PathRecord
	answered := make(chan error, 1)
	c.Net.Do(func() {
		err = c.askForPaths(p, func(answer []wire.PathRecord, err error) {
			paths = answer
			answered <- err
		})
	})
	if err == nil {
		err = <-answered
	}
	sls = []ib.SL{}
	for _, path := range slices.Backward(paths) { // the first to a LID counts
		for len(sls) <= int(path.DLID) {
			sls = append(sls, routecheck.NoPath)
		}
		sls[path.DLID] = path.SL
	}
	return sls, err
}

func (c *Cluster) askForPaths(p *fabric.Port, done func([]wire.PathRecord, error)) error {
	if !c.isAdapterPort(p) || c.slotOf(p).device() == nil {
		return errors.New("its adapter has been removed")
	}
	client, err := c.SA.On(c.slotOf(p).device(), p)
	if err == nil {
		client.AllPaths(pathsTimeout, done)
	}
	return err
}
