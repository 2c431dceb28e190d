package cli

import (
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/service"
)

func (a *app) ipoibCommand() *cobra.Command {
	return group("ipoib", "Change and show this fabric's IPoIB interfaces",
		a.addInterfaceCommand(), a.removeInterfaceCommand(), a.listInterfacesCommand())
}

func (a *app) addInterfaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add PLACE PKEY",
		Short:   "Give a port a child interface, such as ib0.8010",
		Example: "  verbena ipoib add node1/hca0 0x10 --address 10.1.0.1/24",
		Args:    cobra.ExactArgs(2),
	}
	var config ipoib.Config
	addresses := cmd.Flags().StringSlice("address", nil, "give it `ADDRESS/LENGTH,...`")
	cmd.Flags().BoolVar(&config.Connected, "connected", false, "use connected mode")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		for _, text := range *addresses {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return fmt.Errorf("%q is not an address with its prefix length, such as 10.1.0.1/24", text)
			}
			config.Addresses = append(config.Addresses, prefix)
		}
		config.PKey, err = ib.ParsePKey(args[1])
		if err != nil {
			return err
		}
		return a.fabric.AddInterface(args[0], config)
	}
	return cmd
}

func (a *app) removeInterfaceCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove PLACE PKEY",
		Short: "Remove a child interface",
		Args:  cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			key, err := ib.ParsePKey(args[1])
			if err != nil {
				return err
			}
			return a.fabric.RemoveInterface(args[0], key)
		},
	}
}

func (a *app) listInterfacesCommand() *cobra.Command {
	type interfaces struct {
		Interfaces []service.Interface `json:"interfaces"`
	}
	cmd := &cobra.Command{Use: "list [PLACE]", Short: "Show the interfaces", Args: cobra.MaximumNArgs(1)}
	gather := func(args []string) (interfaces, error) {
		all, err := a.fabric.Interfaces(optionalPlace(args))
		return interfaces{all}, err
	}
	return report(cmd, gather, func(w io.Writer, all interfaces) {
		table(w, "PORT\tNAME\tPKEY\tMODE\tCARRIER\tADDRESSES", all.Interfaces, func(i service.Interface) string {
			addresses := strings.Trim(fmt.Sprint(i.Addresses), "[]")
			return fmt.Sprintf("%s\t%s\t%v\t%s\t%v\t%s", i.Place, i.Name, i.PKey, i.Mode, i.Carrier, addresses)
		})
	})
}
