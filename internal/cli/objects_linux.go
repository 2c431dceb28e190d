package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
)

// objectsReport is what `verbena objects` prints.
type objectsReport struct {
	Resources []cluster.ProcessResources `json:"holdings"`
}

func (a *app) objectsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "objects [PLACE]",
		Short: "Show each process's objects, and which holds which",
		Args:  cobra.MaximumNArgs(1),
	}
	gather := func(args []string) (objectsReport, error) {
		all, err := a.fabric.Resources(optionalPlace(args))
		if all == nil {
			all = []cluster.ProcessResources{} // an empty array in JSON
		}
		return objectsReport{all}, err
	}
	return report(cmd, gather, printObjects)
}

// printObjects shows each object below the first one that it uses, and names the others.
func printObjects(w io.Writer, all objectsReport) {
	if len(all.Resources) == 0 {
		warn("no program has an adapter open")
	}
	for _, process := range all.Resources {
		children := map[string][]cluster.Object{}
		for _, o := range process.Objects {
			parent := ""
			if len(o.Uses) > 0 {
				parent = o.Uses[0]
			}
			children[parent] = append(children[parent], o)
		}
		fmt.Fprintf(w, "pid %d %q on %s\n", process.PID, process.Command, process.Adapter)
		printTree(w, children, "", "  ")
	}
}

func printTree(w io.Writer, children map[string][]cluster.Object, parent, indent string) {
	for _, o := range children[parent] {
		line := indent + o.Name
		if o.Detail != "" {
			line += ": " + o.Detail
		}
		if len(o.Uses) > 1 {
			line += "; holds " + strings.Join(o.Uses[1:], ", ")
		}
		fmt.Fprintln(w, line)
		printTree(w, children, o.Name, indent+"  ")
	}
}
