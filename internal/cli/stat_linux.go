package cli

// This file has the commands that show ports: stat and addr.

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/service"
)

// portsReport is what `verbena stat` prints.
type portsReport struct {
	Ports []service.Port `json:"ports"`
}

func (a *app) statCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stat [PLACE]",
		Short: "Show the ports of this fabric",
		Long: `Stat shows the ports at a place, or those of every adapter. A place is HOST,
HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT, a GUID, a LID, or a list
such as 'node[1-8]/hca0,leaf1'.

Without a place, --problems and --top cover the switches' ports too.`,
		Example: "  verbena stat 'node[1-4]'\n  verbena stat --problems\n  verbena stat --watch --top 10",
		Args:    cobra.MaximumNArgs(1),
	}
	problems := cmd.Flags().BoolP("problems", "p", false,
		"show only the ports that are down, degraded or impaired, or that have counted errors")
	top := cmd.Flags().Int("top", 0,
		"with --watch, show only the `N` busiest ports (default what fits on the terminal)")
	gather := func(args []string) (portsReport, error) {
		find := a.fabric.Ports
		if *problems {
			find = a.fabric.Problems
		}
		ports, err := find(optionalPlace(args))
		return portsReport{append([]service.Port{}, ports...)}, err
	}
	report(cmd, gather, func(w io.Writer, all portsReport) {
		if *problems {
			printProblems(w, all)
		} else {
			printPorts(w, all)
		}
	})
	watch := func(w io.Writer, args []string, asJSON bool) error {
		return a.watchPorts(cmd.Context(), w, optionalPlace(args), *top, asJSON)
	}
	addContinuousFlag(cmd, "watch", "show the traffic of each second; with --json, an object a line", watch)
	cmd.MarkFlagsMutuallyExclusive("problems", "watch")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag("top").Changed && (*top < 1 || !cmd.Flag("watch").Changed) {
			return errors.New("--top needs --watch, and a number from 1 on")
		}
		return nil
	}
	return cmd
}

func printProblems(w io.Writer, wrong portsReport) {
	if len(wrong.Ports) == 0 {
		warn("no port has a problem")
		return
	}
	table(w, "PORT\tCABLE TO\tPROBLEMS", wrong.Ports, func(p service.Port) string {
		return fmt.Sprintf("%s\t%s\t%s", p.Place, cmp.Or(p.Peer, "-"), strings.Join(p.Problems, "; "))
	})
}

func printPorts(w io.Writer, all portsReport) {
	table(w, "PORT\tNODE GUID\tPORT GUID\tLID\tSTATE\tRATE\tCABLE TO", all.Ports, func(p service.Port) string {
		lid := fmt.Sprint(p.LID)
		if p.LinkLayer == ib.Ethernet.String() {
			lid = "RoCE"
		}
		return fmt.Sprintf("%s\t%v\t%v\t%s\t%s\t%g Gb/s (%s)\t%s",
			p.Place, p.NodeGUID, p.PortGUID, lid, p.Condition(), p.Gbps, p.Rate, cmp.Or(p.Peer, "-"))
	})
}

// addressReport is what `verbena addr` prints.
type addressReport struct {
	Place   string     `json:"place"`
	Address netip.Addr `json:"address"`
}

func (a *app) addrCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "addr PLACE",
		Short: "Print the IP address that rdma_cm knows a port by",
		Long: "Addr prints the address of a port. " +
			"Where the place has several, it is that of the first that is active.",
		Example: "  rping -c -a $(verbena addr node2/hca1)",
		Args:    cobra.ExactArgs(1),
	}
	ipv6 := cmd.Flags().BoolP("ipv6", "6", false, "print the IPv6 address")
	gather := func(args []string) (addressReport, error) { return a.addressAt(args[0], *ipv6) }
	return report(cmd, gather, func(w io.Writer, r addressReport) { fmt.Fprintln(w, r.Address) })
}

func (a *app) addressAt(place string, ipv6 bool) (addressReport, error) {
	ports, err := a.fabric.Ports(place)
	if err != nil {
		return addressReport{}, err
	}
	p := ports[0]
	isActive := func(p service.Port) bool { return ib.PortState(p.State) == ib.PortActive }
	if i := slices.IndexFunc(ports, isActive); i >= 0 {
		p = ports[i]
	}
	address := p.IPv4
	if ipv6 {
		address = p.IPv6
	}
	if !address.IsValid() {
		return addressReport{}, fmt.Errorf("%s has no such address; only adapters' ports have any", p.Place)
	}
	return addressReport{Place: p.Place, Address: address}, nil
}
