package verbena

import (
	"cmp"
	"errors"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/uplink"
	"github.com/verbena-ib/verbena/internal/service"
)

// Config describes a fabric, as the flags of `verbena run` do. Give at most one of a size, File,
// Description and Interfaces. The zero value has the hosts node1 and node2, each with the adapters hca0 and
// hca1, on switch1.
type Config struct {
	// Hosts, and the Adapters of each host, are the size of a fat tree.
	Hosts, Adapters int
	// File is the path of a fabric file: YAML, or a dump of a real fabric.
	File string
	// Description is the text of such a file.
	Description string
	// Interfaces names network interfaces of this machine, as in "eth0" or "eth0,eth1". The machine is then the one
	// host, and each gets an adapter that speaks RoCE v2, without authentication or encryption. It needs Linux.
	Interfaces string
	// RoCE makes all adapters RoCE's, and all switches Ethernet's.
	RoCE bool

	// Seed chooses which packets impaired links harm, and what the sanitizer does.
	Seed uint64

	// PartitionsFile is the path of a file in the format of opensm's partitions.conf.
	PartitionsFile string
	// NoSubnetManager starts no subnet manager. Ports stay in the state Initializing, without a
	// LID, until the program configures them by directed-route SMPs.
	NoSubnetManager bool
	// Capture is the path of a file to write all packets to, as pcapng, from the subnet
	// manager's first on. It is complete when the fabric has been closed.
	Capture string
	// Strict makes [Fabric.Close] fail if the program has misused verbs: if a call was refused
	// with EINVAL, EBUSY, EFAULT or EBADF, a CQ overran, or a request failed other than by a
	// time-out or a flush. Injected faults do not count.
	Strict bool

	// Sanitize has the adapters behave as the least forgiving that the specification allows, and
	// makes [Fabric.Close] fail with a [Report] of each mistake that they can prove.
	Sanitize bool
	// Suppressions is the path of a file that lists reports to silence. It needs Sanitize.
	Suppressions string
	// Memlock is how many bytes the program may have registered on each host, counted in whole pages
	// as Linux counts them against RLIMIT_MEMLOCK. 0 is no limit.
	Memlock uint64
}

// forService reads the files that a Config names.
func (c Config) forService() (config service.Config, err error) {
	config.Seed = c.Seed
	config.NoManager = c.NoSubnetManager
	if err := c.configureChecks(&config); err != nil {
		return config, err
	}
	config.Description, err = c.description(&config)
	if err == nil && c.RoCE {
		err = config.Description.UseEthernet()
	}
	if err != nil {
		return config, err
	}
	if c.PartitionsFile != "" {
		if _, err := config.LoadPartitions(c.PartitionsFile); err != nil {
			return config, err
		}
	}
	err = config.Check()
	if errors.Is(err, service.ErrPartitionsWithoutManager) {
		return config, errors.New("partitions need the subnet manager, which NoSubnetManager leaves out")
	}
	return config, err
}

func (c Config) configureChecks(config *service.Config) error {
	if c.Memlock != 0 {
		config.Memlock = new(device.MemoryLimit(c.Memlock))
	}
	if c.Sanitize {
		return config.Sanitize(c.Suppressions)
	}
	if c.Suppressions != "" {
		return errors.New("Config.Suppressions needs Config.Sanitize")
	}
	return nil
}

func (c Config) description(config *service.Config) (*topology.Fabric, error) {
	sized := c.Hosts != 0 || c.Adapters != 0
	switch {
	case c.Interfaces != "" && (sized || c.File != "" || c.Description != "" || c.PartitionsFile != ""):
		return nil, errors.New("a Config with Interfaces can have no size, File, Description or PartitionsFile")
	case c.Interfaces != "":
		return uplink.Configure(&config.Options, strings.Split(c.Interfaces, ","))
	case c.File == "" && c.Description == "":
		return topology.FatTree(cmp.Or(c.Hosts, topology.DefaultHosts), cmp.Or(c.Adapters, topology.DefaultAdapters))
	case c.File == "" && !sized:
		return topology.Parse("description", []byte(c.Description))
	case c.Description == "" && !sized:
		return topology.Load(c.File)
	}
	return nil, errors.New("describe a fabric by only one of its size, File and Description")
}
