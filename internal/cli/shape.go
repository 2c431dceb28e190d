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
	roce            bool
}

func addShapeFlags(cmd *cobra.Command) *shapeFlags {
	f := &shapeFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "",
		"read the fabric from `FILE`: YAML, a dump of ibnetdiscover, iblinkinfo, opensm or ibdiagnet, or topology.conf")
	flags.IntVar(&f.hosts, "hosts", topology.DefaultHosts, "make a fat tree of `N` hosts")
	flags.IntVar(&f.adapters, "hcas", topology.DefaultAdapters, "give each host `N` adapters")
	flags.BoolVar(&f.roce, "roce", false, "make the adapters RoCE's, and the switches Ethernet's")
	return f
}

func (f *shapeFlags) given() bool {
	given := f.cmd.Flags().Changed
	return given("file") || given("hosts") || given("hcas") || f.roce
}

// description returns the fabric that the flags describe, and warns of what is odd in its file.
func (f *shapeFlags) description() (*topology.Fabric, error) {
	description, err := f.load()
	if err == nil && f.roce {
		err = description.UseEthernet()
	}
	return description, err
}

func (f *shapeFlags) load() (*topology.Fabric, error) {
	given := f.cmd.Flags().Changed
	if !given("file") {
		return topology.FatTree(f.hosts, f.adapters)
	}
	if given("hosts") || given("hcas") {
		return nil, errors.New("give either -f, or --hosts and --hcas")
	}
	return loadAndWarn(f.file)
}

// loadAndWarn reads a fabric file, and warns of what is odd in it.
func loadAndWarn(path string) (*topology.Fabric, error) {
	description, err := topology.Load(path)
	if err != nil {
		return nil, err
	}
	switch warnings := description.Warnings; {
	case len(warnings) == 1:
		warn(warnings[0])
	case len(warnings) > 1:
		warn(fmt.Sprintf("%s; 'verbena check' shows all %d warnings", warnings[0], len(warnings)))
	}
	return description, nil
}
