package cli

// This file has the commands that add, remove and move the parts of a running fabric.

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
)

func (a *app) cableCommand() *cobra.Command {
	const freePort = "A place that has several ports stands for the first of them that is free."
	add := a.recableAt(cluster.AddCable, "add PLACE PLACE", "Plug a new cable in", 2)
	add.Long = "Add plugs a new cable into two ports.\n" + freePort
	add.Example = "  verbena cable add leaf3 spine1/7"
	remove := a.recableAt(cluster.RemoveCable, "remove PLACE", "Take cables away, and free their ports", 1)
	remove.Example = "  verbena cable remove node2/hca1"
	move := a.recableAt(cluster.MoveCable, "move PLACE PLACE", "Plug one end of a cable in elsewhere", 2)
	move.Long = "Move pulls out the end of a cable at the first place, and plugs it in at the second.\n" +
		"The cable keeps its faults.\n" + freePort
	move.Example = "  verbena cable move switch1/3 switch1/9"
	return group("cable", "Add, remove and move cables", add, remove, move)
}

// recableAt returns a command for a change that has nothing but places.
func (a *app) recableAt(action cluster.Action, use, short string, places int) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ExactArgs(places),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.fabric.Recable(cluster.Change{Action: action, Place: args[0], To: args[1:]})
		},
	}
}

func (a *app) removeHostCommand() *cobra.Command {
	cmd := a.recableAt(cluster.RemoveHost, "remove HOSTS", "Crash hosts, and take them and their cables away", 1)
	cmd.Example = "  verbena host remove 'node[3-4]'"
	return cmd
}

func (a *app) removeSwitchCommand() *cobra.Command {
	cmd := a.recableAt(cluster.RemoveSwitch, "remove SWITCH", "Take switches and their cables away", 1)
	cmd.Example = "  verbena switch remove spine2"
	return cmd
}

func (a *app) addHostCommand() *cobra.Command {
	change := &cluster.Change{Action: cluster.AddHost}
	cmd := a.addNodeCommand(change, "host")
	cmd.Long = `Add makes a host like the last one, and cables each of its ports to a free port
beside that host's: on the same switch, or else on another that has hosts.`
	cmd.Example = "  verbena host add node3\n  verbena host add gpu9 --hcas 2 --rate 4xNDR --to leaf1,leaf2/7"
	flags := cmd.Flags()
	flags.IntVar(&change.Adapters, "hcas", 0, "give it `N` adapters")
	flags.IntVar(&change.Ports, "ports", 0, "give each adapter `N` ports")
	flags.StringSlice("guid", nil, "give its adapters the node GUIDs `GUID,...`")
	flags.StringSliceVar(&change.To, "to", nil, "cable its ports to `PLACE,...` in order, or all to one switch")
	flags.BoolVar(&change.NoCables, "no-cables", false, "leave it without cables")
	return cmd
}

func (a *app) addSwitchCommand() *cobra.Command {
	change := &cluster.Change{Action: cluster.AddSwitch}
	cmd := a.addNodeCommand(change, "switch")
	cmd.Long = "Add makes a switch like the last one. It has no cables until 'verbena cable add'."
	cmd.Example = "  verbena switch add leaf3 --ports 40 --rate 4xHDR"
	cmd.Flags().IntVar(&change.Ports, "ports", 0, "give it `N` ports")
	cmd.Flags().StringSlice("guid", nil, "give it the node GUID `GUID`")
	return cmd
}

// addNodeCommand returns a command that makes a change which adds a host or a switch. The caller adds
// the flag --guid, and those that fill in the change.
func (a *app) addNodeCommand(change *cluster.Change, what string) *cobra.Command {
	cmd := &cobra.Command{Use: "add NAME", Short: "Add a " + what, Args: cobra.ExactArgs(1)}
	flags := cmd.Flags()
	flags.StringVar(&change.Like, "like", "", "make it like `"+strings.ToUpper(what)+"`")
	rate := flags.String("rate", "", "give its ports `RATE`, such as 4xHDR")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		change.Place = args[0]
		for _, name := range []string{"hcas", "ports"} {
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "0" {
				return fmt.Errorf("--%s must be at least 1", name)
			}
		}
		if flags.Changed("rate") {
			change.Rate, err = ib.ParseRate(*rate)
			if err != nil {
				return err
			}
		}
		guids, _ := flags.GetStringSlice("guid") // the flag exists
		for _, text := range guids {
			guid, err := ib.ParseGUID(text)
			if err != nil {
				return err
			}
			change.GUIDs = append(change.GUIDs, guid)
		}
		return a.fabric.Recable(*change)
	}
	return cmd
}
