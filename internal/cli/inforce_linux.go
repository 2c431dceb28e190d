package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
)

// faultsReport is what `verbena faults` prints.
type faultsReport struct {
	Faults []listedFault `json:"faults"`
}

type listedFault struct {
	cluster.FaultInForce
	Command     string `json:"command"`
	UndoCommand string `json:"undo_command"`
}

func (a *app) faultsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "faults",
		Short: "List the faults in force, and how to undo each",
		Example: `  verbena faults
  verbena faults --json | jq -r '.faults[].undo_command' | sh`,
		Args: cobra.NoArgs,
	}
	gather := func([]string) (faultsReport, error) {
		all, err := a.fabric.Faults()
		listed := []listedFault{} // an empty array in JSON
		for _, f := range all {
			listed = append(listed, listedFault{f, f.Fault.Command(), f.Undo.Command()})
		}
		return faultsReport{listed}, err
	}
	return report(cmd, gather, printFaults)
}

func printFaults(w io.Writer, all faultsReport) {
	if len(all.Faults) == 0 {
		warn("no fault is in force")
		return
	}
	table(w, "FAULT\tUNDO", all.Faults, func(f listedFault) string { return f.Command + "\t" + f.UndoCommand })
}
