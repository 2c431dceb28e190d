package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/partition"
	"github.com/verbena-ib/verbena/internal/topology"
)

// fabricFlags are the flags of the commands that start a fabric.
type fabricFlags struct {
	*shapeFlags
	host, manager, partitions string
	noDirect, netns           bool

	namespaces *netns.Hosts // once the fabric has started, with --netns
}

func addFabricFlags(cmd *cobra.Command) *fabricFlags {
	f, flags := &fabricFlags{shapeFlags: addShapeFlags(cmd)}, cmd.Flags()
	flags.StringVar(&f.host, "host", "", "start on `HOST` (default the first)")
	flags.StringVar(&f.manager, "sm", "builtin", "the subnet manager: `builtin`, or none to leave the ports to yours")
	flags.StringVar(&f.partitions, "partitions", "", "read partitions from `FILE`, in the format of opensm's partitions.conf")
	flags.BoolVar(&f.netns, "netns", false, "give each host a network namespace with IPoIB interfaces")
	flags.BoolVar(&f.noDirect, "no-direct", false, "send all traffic through the engine")
	return f
}

func (f *fabricFlags) start(ctx context.Context) (*cluster.Cluster, error) {
	if f.manager != "builtin" && f.manager != "none" {
		return nil, fmt.Errorf("--sm is builtin or none, not %q", f.manager)
	}
	options := cluster.Options{NoManager: f.manager == "none"}
	if f.netns {
		if err := netns.Acquire(); err != nil {
			return nil, err
		}
		f.namespaces = netns.New()
		options.StackOf = f.namespaces.StackOf
	}
	description, err := f.description()
	if err == nil && f.cmd.Flags().Changed("partitions") {
		err = addPartitions(description, f.partitions)
	}
	if err != nil {
		return nil, err
	}
	if options.NoManager && description.Partitions != nil {
		return nil, errors.New("with --sm none, partitions belong to your subnet manager; give opensm the file with -P")
	}
	return cluster.Start(ctx, description, options)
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
