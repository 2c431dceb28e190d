package cli

// This file has the commands that inject faults. Their flags are the settings of package fault.

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/config/fault"
)

func (a *app) faultCommands() []*cobra.Command {
	return []*cobra.Command{
		group("hca", "Pull adapters out, and put them back",
			a.disableCommand(),
			a.faultAt(fault.Enable, "enable PLACE", "Put adapters back"),
		),
		group("link", "Cut, mend and impair cables",
			a.faultAt(fault.LinkDown, "down PLACE", "Cut cables"),
			a.faultAt(fault.LinkUp, "up PLACE", "Mend cables"),
			a.impairCommand(),
		),
		group("switch", "Switch switches off and on, and add and remove them",
			a.faultAt(fault.SwitchDown, "down SWITCH", "Switch a switch off"),
			a.faultAt(fault.SwitchUp, "up SWITCH", "Switch it on"),
			a.addSwitchCommand(), a.removeSwitchCommand(),
		),
		group("host", "Crash, start, add and remove hosts",
			a.hostDownCommand(), a.hostUpCommand(), a.addHostCommand(), a.removeHostCommand(),
		),
		a.cableCommand(),
		a.failCommand(),
		a.counterCommand(),
		a.faultsCommand(),
	}
}

func (a *app) applyFault(action fault.Action, settings fault.Settings) error {
	settings["do"] = string(action)
	f, err := fault.Parse(settings)
	if err != nil {
		return err
	}
	return a.fabric.Apply(f)
}

// givenSettings returns those of some flags that the user has given.
func givenSettings(cmd *cobra.Command, flags ...string) fault.Settings {
	settings := fault.Settings{}
	for _, name := range flags {
		if flag := cmd.Flag(name); flag.Changed {
			settings[name] = flag.Value.String()
		}
	}
	return settings
}

// faultAt returns a command for a fault that has nothing but a place.
func (a *app) faultAt(action fault.Action, use, short string) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.applyFault(action, fault.Settings{"place": args[0]})
		},
	}
}

func (a *app) impairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "impair PLACE",
		Short: "Make cables faulty, in both directions",
		Example: `  verbena link impair node2/hca0 --loss 1% --delay 200us
  verbena link impair switch1/3 --width 1x --ber 1e-10
  verbena link impair switch1/3 --flap 30s/5s`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.String("loss", "", "lose `PERCENT` of the packets")
	flags.String("corrupt", "", "flip a bit in `PERCENT` of them")
	flags.String("duplicate", "", "repeat `PERCENT` of them")
	flags.String("reorder", "", "hold `PERCENT` of them back")
	flags.String("delay", "", "delay each by `TIME`")
	flags.String("rate", "", "carry at most `RATE`, such as 100Mb/s")
	flags.String("width", "", "train the link at `WIDTH`, such as 1x")
	flags.String("speed", "", "train it at `SPEED`, such as QDR")
	flags.String("ber", "", "flip bits at `RATE`, such as 1e-12, also while the link is idle")
	flags.String("overrun", "", "have `PERCENT` of the data packets find no receive buffer")
	flags.String("flap", "", "keep the link up and down in turn for `UP[/DOWN]`, such as 30s/5s")
	mend := flags.Bool("clear", false, "mend them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings := givenSettings(cmd, fault.ImpairmentKeys()...)
		if impairs := len(settings) > 0; impairs == *mend {
			return errors.New("give either --clear, or some of --" + strings.Join(fault.ImpairmentKeys(), ", --"))
		}
		settings["place"] = args[0]
		return a.applyFault(fault.Impair, settings)
	}
	return cmd
}

func (a *app) failCommand() *cobra.Command {
	calls := slices.Sorted(maps.Keys(fault.Calls()))
	cmd := &cobra.Command{
		Use:   "fail CALL|completion|qp|cq|srq",
		Short: "Make a call or a work request fail, or give objects a fatal event",
		Long:  "The calls are " + strings.Join(calls, ", ") + ".",
		Example: `  verbena fail reg_mr --nth 2 --errno EFAULT --on node1
  verbena fail completion --status REM_ACCESS_ERR
  verbena fail qp --number 0x12`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: append(calls, fault.Completion, fault.QP, fault.CQ, fault.SRQ),
	}
	flags := cmd.Flags()
	place := flags.String("on", "", "only at `PLACE`")
	flags.String("nth", "", "fail the `N`th from now on, or all (default 1)")
	flags.String("errno", "", "fail a call with `E` (default ENOMEM)")
	flags.String("status", "", "complete with `STATUS` (default RETRY_EXC_ERR)")
	flags.String("number", "", "only the QP, CQ or SRQ `N`, as 'verbena objects' shows it")
	withdraw := flags.Bool("clear", false, "withdraw the failures that have yet to happen")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings := givenSettings(cmd, "nth", "errno", "status", "number")
		settings["place"] = *place
		if len(args) > 0 {
			settings["what"] = args[0]
		} else if *withdraw {
			settings["what"] = fault.Nothing
		}
		return a.applyFault(fault.Fail, settings)
	}
	return cmd
}
