package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/topology"
)

// shapeFlags are the flags that describe a fabric.
type shapeFlags struct {
	cmd             *cobra.Command
	file            string
	hosts, adapters int
}

func addShapeFlags(cmd *cobra.Command) *shapeFlags {
	f, flags := &shapeFlags{cmd: cmd}, cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "", "read the fabric from `FILE`: YAML, ibnetdiscover's output or ibsim's format")
	flags.IntVar(&f.hosts, "hosts", topology.DefaultHosts, "make a fat tree of `N` hosts")
	flags.IntVar(&f.adapters, "hcas", topology.DefaultAdapters, "give each host `N` adapters")
	return f
}

func (f *shapeFlags) given() bool {
	given := f.cmd.Flags().Changed
	return given("file") || given("hosts") || given("hcas")
}

func (f *shapeFlags) description() (*topology.Fabric, error) {
	switch given := f.cmd.Flags().Changed; {
	case !given("file"):
		return topology.FatTree(f.hosts, f.adapters)
	case given("hosts") || given("hcas"):
		return nil, errors.New("give either -f, or --hosts and --hcas")
	}
	description, err := topology.Load(f.file)
	switch {
	case err != nil:
	case len(description.Warnings) == 1:
		warn(description.Warnings[0])
	case len(description.Warnings) > 1:
		warn(fmt.Sprintf("%s; 'verbena check' shows all %d warnings", description.Warnings[0], len(description.Warnings)))
	}
	return description, err
}
