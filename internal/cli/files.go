package cli

// This file has the commands that read and write fabric files: check and topology.

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

// checkReport is what `verbena check` prints.
type checkReport struct {
	Hosts    int      `json:"hosts"`
	HCAs     int      `json:"hcas"`
	Switches int      `json:"switches"`
	Routers  int      `json:"routers"`
	Links    int      `json:"links"`
	Warnings []string `json:"warnings"`
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a fabric file, and count what it holds",
		Args:  cobra.ExactArgs(1),
	}
	return report(cmd, checkFile, printCheck)
}

func checkFile(args []string) (checkReport, error) {
	f, err := topology.Load(args[0])
	if err != nil {
		return checkReport{}, err
	}
	return checkReport{
		Hosts:    len(f.Hosts),
		HCAs:     len(f.Adapters()),
		Switches: len(f.Switches),
		Routers:  len(f.Routers),
		Links:    len(f.Cables),
		Warnings: append([]string{}, f.Warnings...),
	}, nil
}

func printCheck(w io.Writer, r checkReport) {
	for _, warning := range r.Warnings {
		warn(warning)
	}
	fmt.Fprintln(w, "hosts    ", r.Hosts)
	fmt.Fprintln(w, "hcas     ", r.HCAs)
	fmt.Fprintln(w, "switches ", r.Switches)
	fmt.Fprintln(w, "routers  ", r.Routers)
	fmt.Fprintln(w, "links    ", r.Links)
}

func (a *app) topologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topology [flags]",
		Short:   "Print this fabric, or the one that the flags describe",
		Example: "  verbena topology -f cluster.topo --format svg >cluster.svg\n  verbena topology --diff plan.yaml",
		Args:    cobra.NoArgs,
	}
	shape := addShapeFlags(cmd)
	format := cmd.Flags().String("format", string(render.YAML),
		"print `yaml`, ibnetdiscover, slurm (topology.conf), json, dot or svg")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		text, err := a.renderTopology(shape, render.Format(*format))
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	a.addDiffFlags(cmd, shape)
	return cmd
}

func (a *app) renderTopology(shape *shapeFlags, format render.Format) ([]byte, error) {
	if !shape.given() {
		return a.fabric.Topology(format)
	}
	description, err := shape.description()
	if err != nil {
		return nil, err
	}
	return render.Fabric(description, format)
}
