package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/control"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
)

func insideFabric() bool {
	_, err := os.Stat(kernel.ControlPath)
	return err == nil
}

// ask asks the fabric that this process is in.
func ask(request control.Request) (control.Response, error) {
	conn, err := os.OpenFile(kernel.ControlPath, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("this command works only inside a fabric; start one with 'verbena shell' or 'verbena run'")
	}
	if err != nil {
		return control.Response{}, err
	}
	defer conn.Close()
	return control.Ask(conn, request)
}

func onCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "on HOST [--] COMMAND [ARG...]",
		Short:       "Run a command on another host of this fabric",
		Example:     "  verbena on node2 -- ibstat",
		Annotations: map[string]string{runsCommand: ""},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 && args[1] == "--" {
				args = append(args[:1], args[2:]...)
			}
			if len(args) < 2 {
				return errors.New("on needs a host and a command, as in 'verbena on node2 -- ibstat'")
			}
			response, err := ask(control.Request{Op: control.FindHost, Place: args[0]})
			if err != nil {
				return err
			}
			if err := kernel.LabelHost(response.Host); err != nil {
				return fmt.Errorf("cannot move to %s, which takes an unlimited hard limit on file locks (ulimit -Hx): %w", args[0], err)
			}
			runtime.LockOSThread() // for the exec
			if err := netns.Enter(response.Namespaces); err != nil {
				return err
			}
			return launch.Exec(args[1:], os.Environ())
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func statCommand() *cobra.Command {
	type ports struct {
		Ports []control.Port `json:"ports"`
	}
	return report(
		&cobra.Command{
			Use:   "stat [PLACE]",
			Short: "Show the ports of this fabric",
			Long: `Stat shows the ports at a place, or those of every adapter. A place is HOST,
HOST/ADAPTER, HOST/ADAPTER/PORT, SWITCH, SWITCH/PORT or a GUID.`,
			Args: cobra.MaximumNArgs(1),
		},
		func(args []string) (ports, error) {
			response, err := ask(control.Request{Op: control.Stat, Place: append(args, "")[0]})
			return ports{response.Ports}, err
		},
		func(w io.Writer, all ports) {
			table(w, "PORT\tNODE GUID\tPORT GUID\tLID\tSTATE\tRATE\tCABLE TO", all.Ports, func(p control.Port) string {
				return fmt.Sprintf("%s\t%v\t%v\t%d\t%s\t%g Gb/s (%s)\t%s", p.Place, p.NodeGUID, p.PortGUID, p.LID, p.State, p.Gbps, p.Rate, cmp.Or(p.Peer, "-"))
			})
		},
	)
}

func addrCommand() *cobra.Command {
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
		response, err := ask(control.Request{Op: control.Stat, Place: args[0]})
		if err != nil {
			return address{}, err
		}
		p := response.Ports[max(0, slices.IndexFunc(response.Ports, func(p control.Port) bool { return p.State == ib.PortActive.String() }))]
		a := address{p.Place, map[bool]netip.Addr{false: p.IPv4, true: p.IPv6}[*six]}
		if !a.Address.IsValid() {
			err = fmt.Errorf("%s has no such address; only adapters' ports have any", p.Place)
		}
		return a, err
	}, func(w io.Writer, a address) { fmt.Fprintln(w, a.Address) })
}

func whyCommand() *cobra.Command {
	type causes struct {
		Causes []cause.Entry `json:"causes"`
	}
	return report(
		&cobra.Command{Use: "why", Short: "Show why calls, packets and work requests failed on this fabric", Args: cobra.NoArgs},
		func([]string) (causes, error) {
			response, err := ask(control.Request{Op: control.Why})
			return causes{response.Causes}, err
		},
		func(w io.Writer, all causes) {
			if len(all.Causes) == 0 {
				warn("nothing has failed")
			}
			for _, e := range all.Causes {
				if e.Count > 1 {
					e.Text += fmt.Sprintf(" (%d times)", e.Count)
				}
				fmt.Fprintln(w, e.Time.Format("15:04:05.000"), e.Text)
			}
		},
	)
}
