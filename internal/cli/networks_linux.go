package cli

import (
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/service"
)

func some(places []string) string {
	const most = 6
	if len(places) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(places[:most], ","), len(places)-most)
	} else if len(places) == 0 {
		return "-"
	}
	return strings.Join(places, ",")
}

func (a *app) partitionCommand() *cobra.Command {
	var p cluster.Partition
	add := &cobra.Command{
		Use: "add NAME PKEY", Short: "Make a partition, or add members to one", Args: cobra.ExactArgs(2),
		Example: "  verbena partition add blue 0x10 --ipoib --full node1 --limited node2/hca0,node3",
	}
	add.Flags().BoolVar(&p.IPoIB, "ipoib", false, "give it a broadcast group")
	add.Flags().StringSliceVar(&p.Full, "full", nil, "full members: `PLACE,...` or ALL")
	add.Flags().StringSliceVar(&p.Limited, "limited", nil, "limited members: `PLACE,...` or ALL")
	type partitions struct {
		Partitions []cluster.Partition `json:"partitions"`
	}
	return group("partition", "Change and show this fabric's partitions",
		a.change(add, func(args []string) (r service.Request, err error) {
			p.Name = args[0]
			p.PKey, err = ib.ParsePKey(args[1])
			return service.Request{Op: service.AddPartition, Partition: p}, err
		}),
		a.change(&cobra.Command{Use: "remove NAME [PLACE...]", Short: "End a partition, or some of its memberships", Args: cobra.MinimumNArgs(1)},
			func(args []string) (service.Request, error) {
				return service.Request{Op: service.RemovePartition, Partition: cluster.Partition{Name: args[0]}, Places: append([]string(nil), args[1:]...)}, nil
			}),
		report(&cobra.Command{Use: "list", Short: "Show the partitions", Args: cobra.NoArgs},
			func([]string) (partitions, error) {
				response, err := a.ask(service.Request{Op: service.ListPartitions})
				return partitions{response.Partitions}, err
			},
			func(w io.Writer, all partitions) {
				table(w, "NAME\tPKEY\tIPOIB\tFULL\tLIMITED", all.Partitions, func(p cluster.Partition) string {
					return fmt.Sprintf("%s\t%v\t%v\t%s\t%s", p.Name, p.PKey, p.IPoIB, some(p.Full), some(p.Limited))
				})
			}),
	)
}

func (a *app) ipoibCommand() *cobra.Command {
	add := &cobra.Command{
		Use: "add PLACE PKEY", Short: "Give a port a child interface, such as ib0.8010", Args: cobra.ExactArgs(2),
		Example: "  verbena ipoib add node1/hca0 0x10 --address 10.1.0.1/24",
	}
	addresses := add.Flags().StringSlice("address", nil, "give it `ADDRESS/LENGTH,...`")
	connected := add.Flags().Bool("connected", false, "use connected mode")
	child := func(op service.Op) func([]string) (service.Request, error) {
		return func(args []string) (r service.Request, err error) {
			r.Op, r.Place, r.Interface.Connected = op, args[0], *connected
			for _, text := range *addresses {
				prefix, err := netip.ParsePrefix(text)
				if r.Interface.Addresses = append(r.Interface.Addresses, prefix); err != nil {
					return r, fmt.Errorf("%q is not an address with its prefix length, such as 10.1.0.1/24", text)
				}
			}
			r.Interface.PKey, err = ib.ParsePKey(args[1])
			return r, err
		}
	}
	type interfaces struct {
		Interfaces []service.Interface `json:"interfaces"`
	}
	return group("ipoib", "Change and show this fabric's IPoIB interfaces",
		a.change(add, child(service.AddInterface)),
		a.change(&cobra.Command{Use: "remove PLACE PKEY", Short: "Remove a child interface", Args: cobra.ExactArgs(2)}, child(service.RemoveInterface)),
		report(&cobra.Command{Use: "list [PLACE]", Short: "Show the interfaces", Args: cobra.MaximumNArgs(1)},
			func(args []string) (interfaces, error) {
				response, err := a.ask(service.Request{Op: service.ListInterfaces, Place: append(args, "")[0]})
				return interfaces{response.Interfaces}, err
			},
			func(w io.Writer, all interfaces) {
				table(w, "PORT\tNAME\tPKEY\tMODE\tCARRIER\tADDRESSES", all.Interfaces, func(i service.Interface) string {
					return fmt.Sprintf("%s\t%s\t%v\t%s\t%v\t%s", i.Place, i.Name, i.PKey, i.Mode, i.Carrier, strings.Trim(fmt.Sprint(i.Addresses), "[]"))
				})
			}),
	)
}
