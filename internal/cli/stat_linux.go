package cli

// This file has the commands that show ports: stat and addr.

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

// portsReport is what `verbena stat` prints.
type portsReport struct {
	Ports []service.Port `json:"ports"`
}

func (a *app) gatherPorts(args []string) (portsReport, error) {
	ports, err := a.fabric.Ports(optionalPlace(args))
	return portsReport{ports}, err
}

func (a *app) statCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stat [PLACE]",
		Short: "Show the ports of this fabric",
		Long: `Stat shows the ports at a place, or those of every adapter. A place is HOST,
HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT or a GUID.`,
		Args: cobra.MaximumNArgs(1),
	}
	report(cmd, a.gatherPorts, printPorts)
	addContinuousFlag(cmd, "watch", "show the traffic of each second; with --json, an object a line", a.watch)
	return cmd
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

func (a *app) watch(w io.Writer, args []string, asJSON bool) error {
	const clearScreen = "\x1b[H\x1b[2J"
	rates := ratePrinter{before: map[string]service.Port{}, readAt: time.Now()}
	for {
		all, err := a.gatherPorts(args)
		if err != nil {
			return err
		}
		if asJSON {
			if err := json.NewEncoder(w).Encode(all); err != nil {
				return err
			}
		} else {
			if isTerminal(os.Stdout) {
				fmt.Fprint(w, clearScreen)
			}
			rates.print(w, all.Ports, time.Now())
		}
		time.Sleep(time.Second)
	}
}

// ratePrinter turns successive readings of ports' counters into rates.
type ratePrinter struct {
	before map[string]service.Port // by place
	readAt time.Time
}

func (r *ratePrinter) print(w io.Writer, ports []service.Port, now time.Time) {
	seconds := now.Sub(r.readAt).Seconds()
	r.readAt = now
	gbps := func(before, after uint64) float64 {
		bytes := after - min(after, before) // counters can be reset
		return float64(bytes) * 8 / 1e9 / seconds
	}
	table(w, "PORT\tSTATE\tSENDING\tRECEIVING", ports, func(p service.Port) string {
		old, seen := r.before[p.Place]
		if !seen {
			old = p
		}
		r.before[p.Place] = p
		return fmt.Sprintf("%s\t%s\t%.3f Gb/s\t%.3f Gb/s",
			p.Place, p.Condition(), gbps(old.Sent, p.Sent), gbps(old.Received, p.Received))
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
