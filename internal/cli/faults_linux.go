package cli

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/service"
)

// faultCommand sends a fault, whose settings are the flags that are given.
func (a *app) faultCommand(cmd *cobra.Command, action fault.Action, argument string) *cobra.Command {
	return a.change(cmd, func(args []string) (service.Request, error) {
		s := fault.Settings{"do": string(action)}
		if len(args) > 0 {
			s[argument] = args[0]
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Changed && f.Name != "clear" {
				s[strings.Replace("-"+f.Name, "-on", "-place", 1)[1:]] = f.Value.String()
			}
		})
		switch clears, _ := cmd.Flags().GetBool("clear"); {
		case action == fault.Impair && clears != (len(s) == 2):
			return service.Request{}, errors.New("give either --clear, or some of --loss, --delay, --corrupt, --duplicate, --reorder and --rate")
		case action == fault.Fail && clears && len(args) == 0:
			s[argument] = fault.Nothing
		}
		_, err := fault.Parse(s)
		return service.Request{Op: service.Apply, Fault: s}, err
	})
}

func (a *app) faultCommands() []*cobra.Command {
	at := func(use, short string, action fault.Action) *cobra.Command {
		return a.faultCommand(&cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}, action, "place")
	}
	impair := at("impair PLACE", "Make cables faulty, in both directions", fault.Impair)
	impair.Example = "  verbena link impair node2/hca0 --loss 1% --delay 200us"
	for name, usage := range map[string]string{
		"loss": "lose `PERCENT` of the packets", "corrupt": "flip a bit in `PERCENT` of them", "duplicate": "repeat `PERCENT` of them",
		"reorder": "hold `PERCENT` of them back", "delay": "delay each by `TIME`", "rate": "carry at most `RATE`, such as 100Mb/s",
	} {
		impair.Flags().String(name, "", usage)
	}
	impair.Flags().Bool("clear", false, "mend them")

	fail := a.faultCommand(&cobra.Command{
		Use: "fail CALL|completion|qp|cq|srq", Short: "Make a call or a work request fail, or give objects a fatal event", Args: cobra.MaximumNArgs(1),
		Long:      "The calls are " + strings.Join(slices.Sorted(maps.Keys(fault.Calls())), ", ") + ".",
		Example:   "  verbena fail reg_mr --nth 2 --errno EFAULT --on node1\n  verbena fail completion --status REM_ACCESS_ERR\n  verbena fail qp --number 0x12",
		ValidArgs: append(slices.Sorted(maps.Keys(fault.Calls())), fault.Completion, fault.QP, fault.CQ, fault.SRQ),
	}, fault.Fail, "what")
	for name, usage := range map[string]string{
		"on": "only at `PLACE`", "nth": "fail the `N`th from now on, or all (default 1)", "errno": "fail a call with `E` (default ENOMEM)",
		"status": "complete with `STATUS` (default RETRY_EXC_ERR)", "number": "only the QP, CQ or SRQ `N`, as 'verbena objects' shows it",
	} {
		fail.Flags().String(name, "", usage)
	}
	fail.Flags().Bool("clear", false, "withdraw the failures that have yet to happen")

	return []*cobra.Command{
		group("hca", "Pull adapters out, and put them back",
			at("disable PLACE", "Pull adapters out without warning", fault.Disable), at("enable PLACE", "Put adapters back", fault.Enable)),
		group("link", "Cut, mend and impair cables", at("down PLACE", "Cut cables", fault.LinkDown), at("up PLACE", "Mend cables", fault.LinkUp), impair),
		group("switch", "Switch switches off and on", at("down NAME", "Switch a switch off", fault.SwitchDown), at("up NAME", "Switch it on", fault.SwitchUp)),
		fail,
	}
}
