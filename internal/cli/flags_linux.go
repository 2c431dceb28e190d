package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// fabricFlags are the flags of the commands that start a fabric.
type fabricFlags struct {
	*shapeFlags
	manager, partitions string
	seed                uint64
	noDirect, netns     bool

	// These are only for a fabric of one command.
	host, capture string
	strict        bool
}

func addFabricFlags(cmd *cobra.Command) *fabricFlags {
	f, flags := &fabricFlags{shapeFlags: addShapeFlags(cmd)}, cmd.Flags()
	flags.StringVar(&f.manager, "sm", "builtin", "the subnet manager: `builtin`, or none to leave the ports to yours")
	flags.StringVar(&f.partitions, "partitions", "", "read partitions from `FILE`, in the format of opensm's partitions.conf")
	flags.BoolVar(&f.netns, "netns", false, "give each host a network namespace with IPoIB interfaces")
	flags.Uint64Var(&f.seed, "seed", 0, "choose by `N` which packets impaired links harm")
	flags.BoolVar(&f.noDirect, "no-direct", false, "send all traffic through the engine")
	return f
}

func addRunFlags(cmd *cobra.Command) *fabricFlags {
	f, flags := addFabricFlags(cmd), cmd.Flags()
	flags.StringVar(&f.host, "host", "", "start on `HOST` (default the first)")
	flags.StringVar(&f.capture, "capture", "", "write all packets to `FILE`, as pcapng")
	flags.BoolVar(&f.strict, "strict", false, "fail if a program leaks objects or misuses verbs")
	return f
}

func (f *fabricFlags) plan() (description *topology.Fabric, options cluster.Options, err error) {
	if f.manager != "builtin" && f.manager != "none" {
		return nil, options, fmt.Errorf("--sm is builtin or none, not %q", f.manager)
	}
	if description, err = f.description(); err == nil && f.cmd.Flags().Changed("partitions") {
		err = addPartitions(description, f.partitions)
	}
	if options.NoManager, options.Seed = f.manager == "none", f.seed; err == nil && options.NoManager && description.Partitions != nil {
		err = errors.New("with --sm none, partitions belong to your subnet manager; give opensm the file with -P")
	}
	return description, options, err
}

func addPartitions(description *topology.Fabric, path string) error {
	if description.Partitions != nil {
		return errors.New("the fabric file has partitions too; give them in one place")
	}
	policy, warnings, err := partition.Load(path)
	for _, w := range warnings {
		warn(w)
	}
	description.Partitions = policy
	return err
}
