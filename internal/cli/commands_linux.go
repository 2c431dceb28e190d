package cli

// This file lists the commands that need Linux, and has the shapes that they share.

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

func (a *app) systemCommands() []*cobra.Command {
	return append(a.faultCommands(),
		runCommand(), shellCommand(), a.onCommand(), a.hostfileCommand(),
		a.upCommand(), a.downCommand(), lsCommand(),
		a.statCommand(), a.addrCommand(), a.objectsCommand(),
		a.whyCommand(), a.eventsCommand(), a.captureCommand(), a.viewCommand(),
		a.partitionCommand(), a.ipoibCommand(), a.doctorCommand(),
	)
}

// group returns a command that only has others below it.
func group(name, short string, below ...*cobra.Command) *cobra.Command {
	var names []string
	for _, cmd := range below {
		names = append(names, cmd.Name())
	}
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("after %s comes one of %s", name, strings.Join(names, ", "))
		},
	}
	cmd.AddCommand(below...)
	return cmd
}

// optionalPlace returns the argument of a command whose place may be left out.
func optionalPlace(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// continuousReport prints news until it is interrupted, or fails.
type continuousReport func(w io.Writer, args []string, asJSON bool) error

// addContinuousFlag gives a report a flag, and its first letter, that runs another in its place.
func addContinuousFlag(cmd *cobra.Command, flag, usage string, continuous continuousReport) {
	wanted := cmd.Flags().BoolP(flag, flag[:1], false, usage)
	once := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*wanted {
			return once(cmd, args)
		}
		asJSON, _ := cmd.Flags().GetBool("json") // every report has the flag
		return continuous(cmd.OutOrStdout(), args, asJSON)
	}
}

// table prints a heading and a line for each row, in columns. Tabs separate the cells.
func table[T any](w io.Writer, heading string, rows []T, line func(T) string) {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer t.Flush()
	fmt.Fprintln(t, heading)
	for _, r := range rows {
		fmt.Fprintln(t, line(r))
	}
}
