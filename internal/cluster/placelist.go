package cluster

// This file resolves lists of places, and the numbers that stand for places: GUIDs and LIDs.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// lidPrefix marks a number as a LID. It is needed only where the number is also a name or a GUID.
const lidPrefix = "lid:"

// parseLID reads a unicast LID, in decimal or with 0x.
func parseLID(place string) (lid ib.LID, ok bool) {
	digits, isHex := strings.CutPrefix(strings.TrimPrefix(place, lidPrefix), "0x")
	base := 10
	if isHex {
		base = 16
	}
	n, err := strconv.ParseUint(digits, base, 16)
	return ib.LID(n), err == nil && n != 0 && ib.LID(n) <= ib.MaxUnicastLID
}

// byLID takes a switch's LID for all of its ports.
func byLID(p *fabric.Port, place string) bool {
	lid, ok := parseLID(place)
	return ok && p.End().Owns(lid)
}

// resolve returns those of some ports that are at one place. It returns none if that is no place.
func resolve(ports []*fabric.Port, place string) ([]*fabric.Port, error) {
	for _, matches := range []matcher{byName, byGUID} {
		if found := match(ports, place, matches); len(found) > 0 {
			return found, nil
		}
	}
	lid, isLID := parseLID(place)
	if !isLID {
		return nil, nil
	}
	found := match(ports, place, byLID)
	for _, p := range found {
		if p.End() != found[0].End() {
			return nil, fmt.Errorf("both %v and %v have the LID %d; name one of them", found[0].End(), p.End(), lid)
		}
	}
	return found, nil
}

// placeIndex finds the few ports that may be at a place, so that a long list need not search all for each item.
type placeIndex struct {
	byName map[string][]*fabric.Port // the first part of it
	byGUID map[ib.GUID][]*fabric.Port
	byLID  map[ib.LID][]*fabric.Port
}

func newPlaceIndex(ports []*fabric.Port) placeIndex {
	x := placeIndex{map[string][]*fabric.Port{}, map[ib.GUID][]*fabric.Port{}, map[ib.LID][]*fabric.Port{}}
	for _, p := range ports {
		name, _, _ := strings.Cut(p.Node.Name, "/")
		x.byName[name] = append(x.byName[name], p)
		for _, guid := range slices.Compact([]ib.GUID{p.Node.GUID, p.GUID}) {
			x.byGUID[guid] = append(x.byGUID[guid], p)
		}
		if settings := p.End().Settings(); settings.LID != 0 {
			for bits := range settings.LMC.Mask() + 1 {
				x.byLID[settings.LID|bits] = append(x.byLID[settings.LID|bits], p)
			}
		}
	}
	return x
}

func (x placeIndex) candidates(place string) []*fabric.Port {
	name, _, _ := strings.Cut(place, "/")
	guid, _ := ib.ParseGUID(place) // resolve matches nothing to what is not one
	lid, _ := parseLID(place)
	switch {
	case x.byName[name] != nil:
		return x.byName[name]
	case guid != 0 && x.byGUID[guid] != nil:
		return x.byGUID[guid]
	}
	return x.byLID[lid]
}

// portsOfList returns the ports at the places of a list such as node[1-4]/hca0, each once, in the list's order.
func portsOfList(all []*fabric.Port, list string) (ports []*fabric.Port, err error) {
	places, err := hostlist.Expand(list)
	if err != nil {
		return nil, err
	}
	index := newPlaceIndex(all)
	taken := map[*fabric.Port]bool{}
	for _, place := range places {
		found, err := resolve(index.candidates(place), place)
		if err != nil {
			return nil, err
		}
		if found == nil {
			return nil, noSuchPlace(all, place)
		}
		for _, p := range found {
			if !taken[p] {
				taken[p] = true
				ports = append(ports, p)
			}
		}
	}
	return ports, nil
}

// PlacesFrom returns the places that start with a text and have as many parts, for completing it.
func (c *Cluster) PlacesFrom(start string) (places []string) {
	parts := strings.Count(start, "/") + 1
	for _, p := range c.AllPorts() {
		place := firstParts(p.String(), parts)
		if strings.HasPrefix(place, start) {
			places = append(places, place)
		}
	}
	return slices.Compact(places)
}

// firstParts returns a place with at most some number of parts.
func firstParts(place string, n int) string {
	parts := strings.Split(place, "/")
	return strings.Join(parts[:min(n, len(parts))], "/")
}
