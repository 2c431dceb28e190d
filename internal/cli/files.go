package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/service"
)

func checkCommand() *cobra.Command {
	type counts struct {
		Hosts    int      `json:"hosts"`
		HCAs     int      `json:"hcas"`
		Switches int      `json:"switches"`
		Routers  int      `json:"routers"`
		Links    int      `json:"links"`
		Warnings []string `json:"warnings"`
	}
	return report(
		&cobra.Command{Use: "check FILE", Short: "Check a fabric file, and count what it holds", Args: cobra.ExactArgs(1)},
		func(args []string) (counts, error) {
			f, err := topology.Load(args[0])
			if err != nil {
				return counts{}, err
			}
			return counts{len(f.Hosts), len(f.Adapters()), len(f.Switches), len(f.Routers), len(f.Cables), append([]string{}, f.Warnings...)}, nil
		},
		func(w io.Writer, c counts) {
			for _, warning := range c.Warnings {
				warn(warning)
			}
			fmt.Fprintf(w, "hosts     %d\nhcas      %d\nswitches  %d\nrouters   %d\nlinks     %d\n", c.Hosts, c.HCAs, c.Switches, c.Routers, c.Links)
		},
	)
}

func (a *app) topologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topology [flags]",
		Short:   "Print this fabric, or the one that the flags describe",
		Example: "  verbena topology -f cluster.topo --format svg >cluster.svg",
		Args:    cobra.NoArgs,
	}
	shape := addShapeFlags(cmd)
	format := cmd.Flags().String("format", string(render.YAML), "print `yaml`, ibnetdiscover, dot or svg")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		text, err := a.printed(shape, render.Format(*format))
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func (a *app) printed(shape *shapeFlags, format render.Format) ([]byte, error) {
	if !shape.given() {
		response, err := a.ask(service.Request{Op: service.Topology, Format: format})
		return response.Text, err
	}
	f, err := shape.description()
	if err != nil {
		return nil, err
	}
	return render.Fabric(f, format)
}
