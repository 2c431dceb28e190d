package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/topology"
)

// fabricFlags are the flags of the commands that start a fabric.
type fabricFlags struct {
	cmd             *cobra.Command
	file, host      string
	hosts, adapters int
	noDirect        bool
}

func addFabricFlags(cmd *cobra.Command) *fabricFlags {
	f, flags := &fabricFlags{cmd: cmd}, cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "", "read the fabric from `FILE`")
	flags.IntVar(&f.hosts, "hosts", topology.DefaultHosts, "make a fat tree of `N` hosts")
	flags.IntVar(&f.adapters, "hcas", topology.DefaultAdapters, "give each host `N` adapters")
	flags.StringVar(&f.host, "host", "", "start on `HOST` (default the first)")
	flags.BoolVar(&f.noDirect, "no-direct", false, "send all traffic through the engine")
	return f
}

func (f *fabricFlags) description() (*topology.Fabric, error) {
	switch given := f.cmd.Flags().Changed; {
	case !given("file"):
		return topology.FatTree(f.hosts, f.adapters)
	case given("hosts") || given("hcas"):
		return nil, errors.New("give either -f, or --hosts and --hcas")
	}
	return topology.Load(f.file)
}
