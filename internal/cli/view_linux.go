package cli

// This file has `verbena view`, and what --view shares with it.

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/service"
	"github.com/verbena-ib/verbena/internal/view"
)

func (a *app) viewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "view",
		Short: "Show this fabric live in a browser, until interrupted",
		Long: `View prints an address, and serves a page there with the fabric's map, traffic,
causes and faults. It listens only on loopback. Whoever has the address, with its
token, can break the fabric and capture its packets.`,
		Example: "  verbena up --hosts 64\n  verbena view",
		Args:    cobra.NoArgs,
	}
	port := cmd.Flags().Uint16("port", 0, "listen on TCP port `N` (default any that is free)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
		defer stop()
		if _, err := a.fabric.Status(); err != nil {
			return err
		}
		server, err := serveView(a.fabric, a.name, *port)
		if err != nil {
			return err
		}
		defer server.Close()
		fmt.Fprintln(cmd.OutOrStdout(), server.URL)
		<-ctx.Done()
		return nil
	}
	return cmd
}

// serveView starts a fabric's view on a port or, given 0, on any that is free.
func serveView(fabric service.Service, name string, port uint16) (*view.Server, error) {
	listener, err := listenForBrowsers(port)
	if err != nil {
		return nil, err
	}
	server, err := view.Start(fabric, name, listener)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return server, nil
}

// listenForBrowsers listens on the machine's loopback, also from a host that has a network namespace.
func listenForBrowsers(port uint16) (net.Listener, error) {
	fd, err := machineSocket()
	if err != nil {
		return nil, fmt.Errorf("make a socket for the view: %w", err)
	}
	socket := os.NewFile(uintptr(fd), "the view's socket")
	defer socket.Close()
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)}),
	)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return nil, fmt.Errorf("listen on port %d of 127.0.0.1: %w", port, err)
	}
	return net.FileListener(socket)
}

func machineSocket() (int, error) {
	if insideFabric() {
		return unix.Open(kernel.MachineSocketPath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	}
	return kernel.NewMachineSocket()
}

// startView serves the session's page, if --view asks for that.
func (s *session) startView(flags *fabricFlags) (err error) {
	if flags.view {
		s.view, err = serveView(s.fabric, flags.cmd.Flag("name").Value.String(), 0)
	}
	return err
}

// viewURL returns the address of the session's page, or "" if it has none.
func (s *session) viewURL() string {
	if s.view == nil {
		return ""
	}
	return s.view.URL
}

func announceView(url string) {
	if url != "" {
		warn("the view is at " + url)
	}
}
