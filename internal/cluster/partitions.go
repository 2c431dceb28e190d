package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

func (c *Cluster) policy() (partition.Policy, error) {
	if c.Manager == nil || !c.Manager.IsMaster() {
		return nil, errors.New("partitions belong to the subnet manager, and the built-in one is not in charge")
	}
	return c.Manager.Policy(), nil
}

// members returns the end ports at some places, or the classes that they name.
func (c *Cluster) members(places []string, membership partition.Membership) (all []partition.Member, err error) {
	for _, place := range places {
		ports, err := c.Ports(place)
		if class := partition.ClassOf(place); err != nil && class != "" {
			all = append(all, partition.Member{Class: class, Membership: membership})
		} else if err != nil || place == "" {
			return nil, errors.Join(err, errors.New("a member is a place, or ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF"))
		}
		for _, p := range ports {
			all = append(all, partition.Member{GUID: p.End().GUID, Membership: membership})
		}
	}
	return slices.Compact(all), nil
}

// Partition is a partition, with its members by place.
type Partition struct {
	Name    string   `json:"name"`
	PKey    ib.PKey  `json:"pkey"`
	IPoIB   bool     `json:"ipoib"`
	Full    []string `json:"full"`
	Limited []string `json:"limited"`
}

// Partitions returns the partitions, the default one first.
func (c *Cluster) Partitions() ([]Partition, error) {
	policy, err := c.policy()
	if err != nil {
		return nil, err
	}
	var all []Partition
	index := map[ib.PKey]int{}
	for _, d := range append(partition.Policy{{Name: "Default", PKey: partition.Default}}, policy...) {
		if _, known := index[d.PKey]; !known {
			index[d.PKey], all = len(all), append(all, Partition{Name: d.Name, PKey: d.PKey, Full: []string{}, Limited: []string{}})
		}
		all[index[d.PKey]].IPoIB = all[index[d.PKey]].IPoIB || d.Broadcast() != nil
	}
	ends, _ := c.Ports("")
	for _, n := range slices.Concat(c.Switches, c.Routers) {
		ends = append(ends, n.EndPorts()...)
	}
	for _, p := range ends {
		for _, key := range policy.Keys(partition.Port{GUID: p.GUID, Type: p.Node.Type, Manages: p == c.managerPort}) {
			if in := &all[index[key.Partition()]]; key == key.Full() {
				in.Full = append(in.Full, p.String())
			} else {
				in.Limited = append(in.Limited, p.String())
			}
		}
	}
	return all, nil
}

// AddPartition makes a partition, or adds to the one of that name and key. It takes effect with the next sweep.
func (c *Cluster) AddPartition(p Partition) error {
	existing, err := c.Partitions()
	limited, limitedErr := c.members(p.Limited, partition.Limited)
	full, fullErr := c.members(p.Full, partition.Full)
	if err := errors.Join(err, limitedErr, fullErr); err != nil {
		return err
	}
	d := partition.Definition{Name: p.Name, PKey: p.PKey.Partition(), Members: append(limited, full...)}
	for _, other := range existing {
		if strings.EqualFold(other.Name, d.Name) != (other.PKey == d.PKey) {
			return fmt.Errorf("there is already the partition %q with the key %v; to add to it, give both", other.Name, other.PKey)
		}
	}
	if d.PKey == 0 || d.Name == "" {
		return errors.New("a partition needs a name and a key")
	}
	if p.IPoIB {
		d.Groups = append(d.Groups, partition.Broadcast(d.PKey))
	}
	policy := append(slices.Clone(c.Manager.Policy()), d)
	for port := range c.positions {
		if len(policy.Keys(partition.Port{GUID: port.GUID, Type: ib.NodeCA})) > fabric.PKeyTableSize {
			return fmt.Errorf("%v already has the %d keys that a port has room for", port, fabric.PKeyTableSize)
		}
	}
	c.Manager.SetPolicy(policy)
	return nil
}

// RemovePartition ends a partition or, given places, their memberships. All stay
// limited members of the default one. It takes effect with the next sweep.
func (c *Cluster) RemovePartition(name string, places []string) error {
	existing, err := c.Partitions()
	gone, placesErr := c.members(places, partition.None)
	if err := errors.Join(err, placesErr); err != nil {
		return err
	}
	key, _ := ib.ParsePKey(name)
	var names []string
	for _, p := range existing {
		if names = append(names, p.Name); !strings.EqualFold(p.Name, name) && p.PKey != key.Partition() {
			continue
		}
		policy := append(slices.Clone(c.Manager.Policy()), partition.Definition{Name: p.Name, PKey: p.PKey, Members: gone})
		c.Manager.SetPolicy(slices.DeleteFunc(policy, func(d partition.Definition) bool { return places == nil && d.PKey == p.PKey }))
		return nil
	}
	return fmt.Errorf("there is no partition %q; the partitions are %s", name, choices(names))
}
