package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/service"
)

type ports struct {
	Ports []service.Port `json:"ports"`
}

func (a *app) ports(args []string) (ports, error) {
	response, err := a.ask(service.Request{Op: service.Stat, Place: append(args, "")[0]})
	return ports{response.Ports}, err
}

func (a *app) statCommand() *cobra.Command {
	cmd := report(
		&cobra.Command{
			Use:   "stat [PLACE]",
			Short: "Show the ports of this fabric",
			Long: `Stat shows the ports at a place, or those of every adapter. A place is HOST,
HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT or a GUID.`,
			Args: cobra.MaximumNArgs(1),
		},
		a.ports,
		func(w io.Writer, all ports) {
			table(w, "PORT\tNODE GUID\tPORT GUID\tLID\tSTATE\tRATE\tCABLE TO", all.Ports, func(p service.Port) string {
				return fmt.Sprintf("%s\t%v\t%v\t%d\t%s\t%g Gb/s (%s)\t%s", p.Place, p.NodeGUID, p.PortGUID, p.LID, stateOf(p), p.Gbps, p.Rate, cmp.Or(p.Peer, "-"))
			})
		},
	)
	return orKeepOn(cmd, "watch", "show the traffic of each second; with --json, an object a line", a.watch)
}

func stateOf(p service.Port) string {
	if !p.Present {
		return "Removed"
	}
	return p.State
}

func (a *app) watch(w io.Writer, args []string, asJSON bool) error {
	before := map[string]service.Port{}
	for last := time.Now(); ; time.Sleep(time.Second) {
		all, err := a.ports(args)
		if err == nil && asJSON {
			err = json.NewEncoder(w).Encode(all)
		}
		if err != nil {
			return err
		} else if asJSON {
			continue
		}
		if isTerminal(os.Stdout) {
			fmt.Fprint(w, "\x1b[H\x1b[2J")
		}
		seconds := time.Since(last).Seconds()
		last = time.Now()
		table(w, "PORT\tSTATE\tSENDING\tRECEIVING", all.Ports, func(p service.Port) string {
			old := cmp.Or(before[p.Place], p)
			before[p.Place] = p
			gbps := func(now, then uint64) float64 { return float64(now-min(now, then)) * 8 / 1e9 / seconds } // counters can be reset
			return fmt.Sprintf("%s\t%s\t%.3f Gb/s\t%.3f Gb/s", p.Place, stateOf(p), gbps(p.Sent, old.Sent), gbps(p.Received, old.Received))
		})
	}
}

func (a *app) addrCommand() *cobra.Command {
	type address struct {
		Place   string     `json:"place"`
		Address netip.Addr `json:"address"`
	}
	cmd := &cobra.Command{
		Use:     "addr PLACE",
		Short:   "Print the IP address that rdma_cm knows a port by",
		Long:    "Addr prints the address of a port. Where the place has several, it is that of the first that is active.",
		Example: "  rping -c -a $(verbena addr node2/hca1)",
		Args:    cobra.ExactArgs(1),
	}
	six := cmd.Flags().BoolP("ipv6", "6", false, "print the IPv6 address")
	return report(cmd, func(args []string) (address, error) {
		response, err := a.ask(service.Request{Op: service.Stat, Place: args[0]})
		if err != nil {
			return address{}, err
		}
		p := response.Ports[max(0, slices.IndexFunc(response.Ports, func(p service.Port) bool { return p.State == ib.PortActive.String() }))]
		found := address{p.Place, map[bool]netip.Addr{false: p.IPv4, true: p.IPv6}[*six]}
		if !found.Address.IsValid() {
			err = fmt.Errorf("%s has no such address; only adapters' ports have any", p.Place)
		}
		return found, err
	}, func(w io.Writer, a address) { fmt.Fprintln(w, a.Address) })
}
