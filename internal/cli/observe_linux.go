package cli

// This file has the commands that say what programs and packets are doing.

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/service"
)

// orKeepOn gives a report a flag that has it go on until it is interrupted.
func orKeepOn(cmd *cobra.Command, flag, usage string, run func(w io.Writer, args []string, asJSON bool) error) *cobra.Command {
	wanted, once := cmd.Flags().BoolP(flag, flag[:1], false, usage), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if asJSON, _ := cmd.Flags().GetBool("json"); *wanted {
			return run(cmd.OutOrStdout(), args, asJSON)
		}
		return once(cmd, args)
	}
	return cmd
}

func (a *app) objectsCommand() *cobra.Command {
	type holdings struct {
		Holdings []cluster.ProcessResources `json:"holdings"`
	}
	return report(
		&cobra.Command{Use: "objects [PLACE]", Short: "Show each process's objects, and which holds which", Args: cobra.MaximumNArgs(1)},
		func(args []string) (holdings, error) {
			response, err := a.ask(service.Request{Op: service.Objects, Place: append(args, "")[0]})
			for i, h := range response.Holdings {
				name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", h.PID)) // it may have just ended
				response.Holdings[i].Command = strings.TrimSpace(string(name))
			}
			return holdings{append([]cluster.ProcessResources{}, response.Holdings...)}, err
		},
		func(w io.Writer, all holdings) {
			if len(all.Holdings) == 0 {
				warn("no program has an adapter open")
			}
			for _, h := range all.Holdings {
				below := map[string][]cluster.Object{}
				for _, o := range h.Objects {
					parent := append(o.Uses, "")[0]
					below[parent] = append(below[parent], o)
				}
				fmt.Fprintf(w, "pid %d %q on %s\n", h.PID, h.Command, h.Adapter)
				printTree(w, below, "", "  ")
			}
		},
	)
}

// printTree shows each object below the first that it uses, and names the others.
func printTree(w io.Writer, below map[string][]cluster.Object, parent, indent string) {
	for _, o := range below[parent] {
		line := strings.TrimSuffix(indent+o.Name+": "+o.Detail, ": ")
		if len(o.Uses) > 1 {
			line += "; holds " + strings.Join(o.Uses[1:], ", ")
		}
		fmt.Fprintln(w, line)
		printTree(w, below, o.Name, indent+"  ")
	}
}
