package service

// This file has the operations that only look at a fabric.

import (
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/diff"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// bytesPerWord is the unit of a port's data counters.
const bytesPerWord = 4

// Status implements Service.
func (l *Local) Status() (Status, error) {
	return query(l, func() (Status, error) {
		status := Status{Hosts: len(l.Cluster.HostNames()), Sanitize: l.Reports != nil}
		l.programs.FillStatus(&status)
		for _, host := range l.Cluster.Hosts {
			for _, d := range host.Devices() {
				status.Objects += d.Objects()
			}
		}
		return status, nil
	})
}

// Hosts implements Service. It answers even after the fabric has ended.
func (l *Local) Hosts() (names []string, _ error) {
	l.Cluster.Net.Do(func() { names = l.Cluster.HostNames() })
	return names, nil
}

// Places implements Service.
func (l *Local) Places(start string) ([]string, error) {
	return query(l, func() ([]string, error) { return l.Cluster.PlacesFrom(start), nil })
}

// FindHost implements Service.
func (l *Local) FindHost(name string) (Host, error) {
	return query(l, func() (Host, error) {
		i, err := l.Cluster.HostIndex(name)
		if err != nil {
			return Host{}, err
		}
		return Host{Index: i, Namespaces: l.programs.Namespaces(l.Cluster.Hosts[i])}, nil
	})
}

// Ports implements Service.
func (l *Local) Ports(place string) ([]Port, error) {
	return query(l, func() (all []Port, _ error) {
		ports, err := l.Cluster.Ports(place)
		if err != nil {
			return nil, err
		}
		l.Cluster.Net.CountGrants()
		for _, p := range ports {
			all = append(all, l.describePort(p))
		}
		return all, nil
	})
}

// describePort gives the counters as of the network's last CountGrants.
func (l *Local) describePort(p *fabric.Port) Port {
	end := p.End()
	counters := p.CountedSoFar()
	port := Port{
		Place:    p.String(),
		NodeGUID: p.Node.GUID,
		PortGUID: end.GUID,
		LID:      end.Settings().LID,
		SMLID:    end.Settings().SMLID,
		State:    PortState(p.Settings().State),
		Physical: p.Phys().String(),
		Rate:     p.Rate().String(),
		Gbps:     p.Rate().Gbps(),
		Present:  !p.Node.Off(),
		Impaired: p.Impaired(),
		Sent:     bytesPerWord * counters[ib.SentWords],
		Received: bytesPerWord * counters[ib.ReceivedWords],
	}
	port.Impairment = fault.SettingsOf(p.Impairment())
	port.HostDown = l.Cluster.IsOnCrashedHost(p)
	port.Degraded = p.Degraded()
	port.SupportedRate = p.SupportedRate().String()
	port.Errors = counters.Errors()
	port.LinkLayer = p.Node.LinkLayer.String()
	port.IPv4, port.IPv6 = l.Cluster.Addresses(p)
	if peer := p.Peer(); peer != nil {
		port.Peer = peer.String()
	}
	port.Health = healthOf(p)
	port.Problems = problemsOf(p, &port)
	return port
}

// Resources implements Service.
func (l *Local) Resources(place string) ([]cluster.ProcessResources, error) {
	return query(l, func() ([]cluster.ProcessResources, error) {
		all, err := l.Cluster.Resources(place)
		for i := range all {
			all[i].Command = l.programs.Command(all[i].PID)
		}
		return all, err
	})
}

// Why implements Service. It answers even after the fabric has ended.
func (l *Local) Why(since time.Time) (Why, error) {
	var why Why
	net := l.Cluster.Net
	net.Do(func() {
		if l.closed {
			why.Causes = slices.Clone(l.lastCauses)
			return
		}
		l.programs.ReapClosed()
		why = Why{Causes: net.Causes.Entries(), Waits: net.Causes.Waits(), Cleared: l.cleared}
	})
	why.Causes = cause.After(why.Causes, since)
	if l.Reports != nil {
		why.Reports = l.Reports.Reports()
	}
	return why, nil
}

// ClearCauses implements Service.
func (l *Local) ClearCauses() error {
	return l.do(func() error {
		l.Cluster.Net.Causes.Clear()
		l.cleared = time.Now()
		return nil
	})
}

// Topology implements Service. It holds the Loop only to copy the fabric, as drawing a large one
// takes long.
func (l *Local) Topology(format render.Format) ([]byte, error) {
	describe := l.Cluster.Describe
	if format == render.SVG {
		describe = l.Cluster.DescribeCabling
	}
	description, err := query(l, func() (*topology.Fabric, error) { return describe(), nil })
	if err != nil {
		return nil, err
	}
	return render.Fabric(description, format)
}

// Inventory implements Service.
func (l *Local) Inventory() (diff.Inventory, error) {
	return query(l, func() (diff.Inventory, error) { return l.Cluster.Inventory(), nil })
}

// Faults implements Service.
func (l *Local) Faults() ([]cluster.FaultInForce, error) {
	return query(l, func() ([]cluster.FaultInForce, error) { return l.Cluster.Faults(), nil })
}

// Partitions implements Service.
func (l *Local) Partitions() ([]cluster.Partition, error) { return query(l, l.Cluster.Partitions) }

// Interfaces implements Service.
func (l *Local) Interfaces(place string) ([]Interface, error) {
	return query(l, func() (all []Interface, _ error) {
		interfaces, err := l.Cluster.Interfaces(place)
		for _, i := range interfaces {
			all = append(all, Interface{
				Place:     i.Port.String(),
				Name:      i.Name,
				PKey:      i.PKey(),
				Mode:      i.Mode(),
				Carrier:   i.Carrier(),
				Addresses: append([]netip.Prefix{}, i.Link.Addresses()...),
			})
		}
		return all, err
	})
}
