package topology

// This file reads an adapter's PCI function.

import (
	"math"
	"regexp"

	"github.com/verbena-ib/verbena/internal/hw/pci"
)

// validDriver matches the name of a kernel module.
var validDriver = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_]{0,54}$`)

func (p *yamlParser) pci(n value) (s pci.Settings) {
	const maxNUMANode = 1023
	f := p.fields(n, "pci", "vendor_id", "driver", "numa_node", "local_cpus", "link_speed", "link_width")
	s.Vendor = pci.ID(p.optionalNumber(f["vendor_id"], "vendor_id", math.MaxUint16-1))
	s.Driver = p.text(f["driver"], "driver")
	if s.Driver != "" && !validDriver.MatchString(s.Driver) {
		p.failf(f["driver"], "%q cannot be a driver: use at most 55 letters, digits and _", s.Driver)
	}
	if node := f["numa_node"]; !node.isNull() {
		s.NUMANode = pci.NUMANode(p.count(node, "numa_node", int(pci.NoNode), maxNUMANode))
	}
	s.LocalCPUs = parseOptional(p, f, "local_cpus", pci.ParseCPUList)
	s.Link.Generation = parseOptional(p, f, "link_speed", pci.ParseSpeed)
	s.Link.Lanes = parseOptional(p, f, "link_width", pci.ParseWidth)
	return s
}

// parseOptional reads a key's single value. A missing one is the zero value.
func parseOptional[T pci.CPUList | pci.Generation | pci.Lanes](
	p *yamlParser, f fields, key string, parse func(string) (T, error),
) (parsed T) {
	if f[key].isNull() {
		return parsed
	}
	parsed, err := parse(p.text(f[key], key))
	if err != nil {
		p.failf(f[key], "%s: %v", key, err)
	}
	return parsed
}
