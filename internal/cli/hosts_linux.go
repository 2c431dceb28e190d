package cli

// This file has the faults that take adapters and whole hosts away.

import (
	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

func (a *app) disableCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "disable PLACE",
		Short:   "Pull adapters out without warning, or unload their driver",
		Example: "  verbena hca disable node2/hca1\n  verbena hca disable --orderly node2",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().Bool("orderly", false, "disconnect their peers and leave their groups first")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings := givenSettings(cmd, "orderly")
		settings["place"] = args[0]
		return a.applyFault(fault.Disable, settings)
	}
	return cmd
}

func (a *app) hostDownCommand() *cobra.Command {
	cmd := a.faultAt(fault.HostDown, "down HOSTS", "Crash hosts")
	cmd.Long = `Down kills every process on the hosts, and their links go down with nothing sent
to their peers. If it is run on one of them, it is killed too. It refuses the
host that the command of 'verbena run' or 'verbena shell' is on.`
	cmd.Example = "  verbena host down node2\n  verbena host down 'node[2-4]'"
	return cmd
}

func (a *app) hostUpCommand() *cobra.Command {
	cmd := a.faultAt(fault.HostUp, "up HOSTS", "Start them again, with fresh devices and no programs")
	cmd.Example = "  verbena host up node2"
	return cmd
}
