package cluster

// This file follows the route between two places.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Journey is the route between two places.
type Journey struct {
	// From and To are the end ports. To is nil for a LID that no port of From's subnet has.
	From, To *fabric.Port
	// LID is the destination's, or 0 on Ethernet.
	LID ib.LID
	fabric.Walk
}

// Follow returns the way that data packets of SL 0 take from one place to another. The second may
// also be a LID that no port has. Where the places have several end ports, it takes the first pair
// that the cabling connects, and prefers one whose ports are Active.
func (c *Cluster) Follow(from, to string) (Journey, error) {
	sources, err := c.endsAt(from)
	if err != nil {
		return Journey{}, err
	}
	all := c.AllPorts()
	lid, isLID := parseLID(to)
	var targets []*fabric.Port
	if isLID && match(all, to, byName) == nil && match(all, to, byGUID) == nil {
		targets = endsOf(match(all, to, byLID))
	} else {
		lid = 0
		targets, err = c.endsAt(to)
		if err != nil {
			return Journey{}, err
		}
	}
	j := c.choosePair(sources, targets)
	if lid != 0 && j.To != nil && !c.shareSubnet(j.From, j.To) {
		j.To = nil
	}
	j.LID = lid
	return j, j.walk()
}

// walk fills in the Walk and, unless it is given, the LID.
func (j *Journey) walk() error {
	switch {
	case j.From.IsEthernet() && j.LID != 0:
		return fmt.Errorf("%v is an Ethernet port, and reaches no LID", j.From)
	case j.To != nil && j.From.IsEthernet() != j.To.IsEthernet():
		return fmt.Errorf("%v and %v have different link layers", j.From, j.To)
	case j.From.IsEthernet() && (j.From.Num == 0 || j.To.Num == 0):
		return errors.New("an Ethernet switch has no address, so no route starts or ends there")
	case j.From.IsEthernet():
		j.Walk = j.From.FollowTo(j.To)
		return nil
	case j.LID == 0:
		j.LID = j.To.LID(0)
	}
	if j.LID == 0 {
		j.Walk = fabric.Walk{End: j.From, Why: fmt.Sprintf("%v has no LID", j.To)}
		return nil
	}
	j.Walk = j.From.FollowLID(j.LID, 0)
	if j.Why == "" && j.To != nil && j.End != j.To {
		j.Why = fmt.Sprintf("LID %d is this port's here, and %v is in another subnet", j.LID, j.To)
	}
	return nil
}

// endsAt returns the end ports at a place, of which there is at least one.
func (c *Cluster) endsAt(place string) ([]*fabric.Port, error) {
	if place == "" {
		return nil, errors.New("a route needs two places")
	}
	ports, err := c.Ports(place)
	return endsOf(ports), err
}

func endsOf(ports []*fabric.Port) (ends []*fabric.Port) {
	for _, p := range ports {
		ends = append(ends, p.End())
	}
	return slices.Compact(ends)
}

// choosePair returns a Journey that has only its ends. There may be no targets.
func (c *Cluster) choosePair(sources, targets []*fabric.Port) Journey {
	isActive := func(p *fabric.Port) bool { return p.Settings().State == ib.PortActive && !p.Node.Off() }
	isAny := func(*fabric.Port) bool { return true }
	for _, isFit := range []func(*fabric.Port) bool{isActive, isAny} {
		firstIn := map[*subnet]*fabric.Port{}
		for _, to := range slices.Backward(targets) {
			if s := c.subnets[to]; s != nil && isFit(to) {
				firstIn[s] = to
			}
		}
		for _, from := range sources {
			if to := firstIn[c.subnets[from]]; to != nil && isFit(from) {
				return Journey{From: from, To: to}
			}
		}
	}
	j := Journey{From: sources[max(0, slices.IndexFunc(sources, isActive))]}
	if len(targets) > 0 {
		j.To = targets[0]
	}
	return j
}
