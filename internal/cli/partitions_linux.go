package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/ib"
)

func (a *app) partitionCommand() *cobra.Command {
	return group("partition", "Change and show this fabric's partitions",
		a.addPartitionCommand(), a.removePartitionCommand(), a.listPartitionsCommand())
}

func (a *app) addPartitionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add NAME PKEY",
		Short:   "Make a partition, or add members to one",
		Example: "  verbena partition add blue 0x10 --ipoib --full node1 --limited node2/hca0,node3",
		Args:    cobra.ExactArgs(2),
	}
	var p cluster.Partition
	cmd.Flags().BoolVar(&p.IPoIB, "ipoib", false, "give it a broadcast group")
	cmd.Flags().StringSliceVar(&p.Full, "full", nil, "full members: `PLACE,...` or ALL")
	cmd.Flags().StringSliceVar(&p.Limited, "limited", nil, "limited members: `PLACE,...` or ALL")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		p.Name = args[0]
		p.PKey, err = ib.ParsePKey(args[1])
		if err != nil {
			return err
		}
		for _, members := range []*[]string{&p.Full, &p.Limited} {
			if len(*members) > 0 { // the flags split lists also inside brackets
				*members, err = hostlist.Expand(strings.Join(*members, ","))
			}
			if err != nil {
				return err
			}
		}
		return a.fabric.AddPartition(p)
	}
	return cmd
}

func (a *app) removePartitionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME [PLACE...]",
		Short: "End a partition, or some of its memberships",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				return a.fabric.RemovePartition(args[0], nil)
			}
			return a.fabric.RemovePartition(args[0], args[1:])
		},
	}
}

func (a *app) listPartitionsCommand() *cobra.Command {
	type partitions struct {
		Partitions []cluster.Partition `json:"partitions"`
	}
	cmd := &cobra.Command{Use: "list", Short: "Show the partitions", Args: cobra.NoArgs}
	gather := func([]string) (partitions, error) {
		all, err := a.fabric.Partitions()
		return partitions{all}, err
	}
	return report(cmd, gather, func(w io.Writer, all partitions) {
		table(w, "NAME\tPKEY\tIPOIB\tFULL\tLIMITED", all.Partitions, func(p cluster.Partition) string {
			return fmt.Sprintf("%s\t%v\t%v\t%s\t%s", p.Name, p.PKey, p.IPoIB, firstFew(p.Full), firstFew(p.Limited))
		})
	})
}

// firstFew lists places in a cell of a table.
func firstFew(places []string) string {
	const most = 6
	if len(places) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(places[:most], ","), len(places)-most)
	}
	return cmp.Or(strings.Join(places, ","), "-")
}
