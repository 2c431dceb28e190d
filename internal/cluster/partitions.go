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

// Partition is a partition, with its members by place.
type Partition struct {
	Name string  `json:"name"`
	PKey ib.PKey `json:"pkey"`
	// IPoIB reports whether the partition has a broadcast group.
	IPoIB   bool     `json:"ipoib"`
	Full    []string `json:"full"`
	Limited []string `json:"limited"`
}

// policy returns the partitions that the built-in subnet managers keep, if one of them is in charge.
func (c *Cluster) policy() (partition.Policy, error) {
	isInfiniBand := func(p *fabric.Port) bool { return !p.IsEthernet() }
	if !slices.ContainsFunc(c.adapterPorts(), isInfiniBand) {
		return nil, errors.New("partitions are InfiniBand's, and this fabric has only RoCE adapters")
	}
	if c.noManager || len(c.managers) > 0 && !slices.ContainsFunc(c.managers, (*manager).IsMaster) {
		return nil, errors.New("partitions belong to the subnet manager, and the built-in one is not in charge")
	}
	return c.partitions, nil
}

// setPolicy gives every subnet the same partitions.
func (c *Cluster) setPolicy(policy partition.Policy) {
	c.partitions = policy
	for _, m := range c.managers {
		m.SetPolicy(policy)
	}
}

var errBadMember = errors.New("a member is a place, or ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF")

// members returns the end ports at some places, or the classes of ports that those name.
func (c *Cluster) members(places []string, membership partition.Membership) (all []partition.Member, err error) {
	for _, place := range places {
		ports, err := c.Ports(place)
		class := partition.ClassOf(place)
		switch {
		case err != nil && class != "":
			all = append(all, partition.Member{Class: class, Membership: membership})
		case err != nil, place == "":
			return nil, errors.Join(err, errBadMember)
		}
		for _, p := range ports {
			all = append(all, partition.Member{GUID: p.End().GUID, Membership: membership})
		}
	}
	return slices.Compact(all), nil
}

// Partitions returns the partitions, the default one first. It leaves out the ports of subnets that
// a program manages.
func (c *Cluster) Partitions() ([]Partition, error) {
	policy, err := c.policy()
	if err != nil {
		return nil, err
	}
	// Several definitions may add to one partition.
	var all []Partition
	index := map[ib.PKey]int{}
	for _, d := range append(partition.Policy{{Name: "Default", PKey: partition.Default}}, policy...) {
		if _, known := index[d.PKey]; !known {
			index[d.PKey] = len(all)
			all = append(all, Partition{Name: d.Name, PKey: d.PKey, Full: []string{}, Limited: []string{}})
		}
		if d.Broadcast() != nil {
			all[index[d.PKey]].IPoIB = true
		}
	}
	for _, p := range c.endPorts() {
		port := partition.Port{GUID: p.GUID, Type: p.Node.Type}
		if s := c.subnets[p]; s != nil && s.manager != nil {
			if !s.manager.IsMaster() {
				continue
			}
			port.Manages = p == s.manager.port
		}
		for _, key := range policy.Keys(port) {
			in := &all[index[key.Partition()]]
			if key == key.Full() {
				in.Full = append(in.Full, p.String())
			} else {
				in.Limited = append(in.Limited, p.String())
			}
		}
	}
	return all, nil
}

// endPorts returns every port that can be a member of a partition.
func (c *Cluster) endPorts() []*fabric.Port {
	ports := c.adapterPorts()
	for _, n := range slices.Concat(c.Switches, c.Routers) {
		ports = append(ports, n.EndPorts()...)
	}
	return ports
}

// AddPartition makes a partition, or adds members to the one of that name and P_Key. It takes
// effect with the next sweep.
func (c *Cluster) AddPartition(p Partition) error {
	existing, err := c.Partitions()
	limited, limitedErr := c.members(p.Limited, partition.Limited)
	full, fullErr := c.members(p.Full, partition.Full)
	if err := errors.Join(err, limitedErr, fullErr); err != nil {
		return err
	}
	d := partition.Definition{Name: p.Name, PKey: p.PKey.Partition(), Members: append(limited, full...)}
	for _, other := range existing {
		sameName := strings.EqualFold(other.Name, d.Name)
		sameKey := other.PKey == d.PKey
		if sameName != sameKey {
			return fmt.Errorf("there is already the partition %q with the key %v; to add to it, give both",
				other.Name, other.PKey)
		}
	}
	if d.PKey == 0 || d.Name == "" {
		return errors.New("a partition needs a name and a key")
	}
	if p.IPoIB {
		d.Groups = append(d.Groups, partition.Broadcast(d.PKey))
	}
	policy := append(slices.Clone(c.partitions), d)
	for _, port := range c.adapterPorts() {
		if keys := policy.Keys(partition.Port{GUID: port.GUID, Type: ib.NodeCA}); len(keys) > fabric.PKeyTableSize {
			return fmt.Errorf("%v already has the %d keys that a port has room for", port, fabric.PKeyTableSize)
		}
	}
	c.setPolicy(policy)
	return nil
}

// RemovePartition removes the partition of a name or a P_Key or, given places, only their
// memberships. Every port stays a limited member of the default partition. It takes effect with
// the next sweep.
func (c *Cluster) RemovePartition(name string, places []string) error {
	existing, err := c.Partitions()
	leaving, placesErr := c.members(places, partition.None)
	if err := errors.Join(err, placesErr); err != nil {
		return err
	}
	p, err := findPartition(existing, name)
	if err != nil {
		return err
	}
	policy := slices.Clone(c.partitions)
	if places == nil {
		policy = slices.DeleteFunc(policy, func(d partition.Definition) bool { return d.PKey == p.PKey })
	} else {
		policy = append(policy, partition.Definition{Name: p.Name, PKey: p.PKey, Members: leaving})
	}
	c.setPolicy(policy)
	return nil
}

func findPartition(all []Partition, nameOrKey string) (Partition, error) {
	key, _ := ib.ParsePKey(nameOrKey) // a name gives 0, which no partition has
	var names []string
	for _, p := range all {
		if strings.EqualFold(p.Name, nameOrKey) || p.PKey == key.Partition() {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Partition{}, fmt.Errorf("there is no partition %q; the partitions are %s", nameOrKey, choices(names))
}
