package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
)

// fabricFlags are the flags of the commands that start a fabric.
type fabricFlags struct {
	*shapeFlags
	host, manager string
	noDirect      bool
}

func addFabricFlags(cmd *cobra.Command) *fabricFlags {
	f, flags := &fabricFlags{shapeFlags: addShapeFlags(cmd)}, cmd.Flags()
	flags.StringVar(&f.host, "host", "", "start on `HOST` (default the first)")
	flags.StringVar(&f.manager, "sm", "builtin", "the subnet manager: `builtin`, or none to leave the ports to yours")
	flags.BoolVar(&f.noDirect, "no-direct", false, "send all traffic through the engine")
	return f
}

func (f *fabricFlags) start(ctx context.Context) (*cluster.Cluster, error) {
	if f.manager != "builtin" && f.manager != "none" {
		return nil, fmt.Errorf("--sm is builtin or none, not %q", f.manager)
	}
	description, err := f.description()
	if err != nil {
		return nil, err
	}
	return cluster.Start(ctx, description, cluster.Options{NoManager: f.manager == "none"})
}
