package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

func (a *app) counterCommand() *cobra.Command {
	names := slices.Sorted(maps.Keys(fault.Counters()))
	set := &cobra.Command{
		Use:   "set PLACE COUNTER VALUE",
		Short: "Give a counter of some ports a value, from which it counts on",
		Long: "VALUE is a number or max. A counter has the name that perfquery or sysfs gives it: " +
			strings.Join(names, ", ") + ".",
		Example: `  verbena counter set switch1/3 SymbolErrorCounter 65000
  verbena counter set node1/hca0 port_xmit_data max`,
		Args: cobra.ExactArgs(3),
		RunE: func(_ *cobra.Command, args []string) error {
			settings := fault.Settings{"place": args[0], "counter": args[1], "value": args[2]}
			return a.applyFault(fault.SetCounter, settings)
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
			switch len(args) {
			case 0:
				return a.completeArgument(cmd, args, start)
			case 1:
				return names, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
	}
	return group("counter", "Set ports' counters, to test alerts", set)
}
