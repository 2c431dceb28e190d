package cli

// This file has the commands for lasting fabrics (up, down and ls), and the daemon that up starts.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/daemon"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/service"
)

func (a *app) upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "up [flags]",
		Short:   "Start a fabric that lasts until 'verbena down'",
		Example: "  verbena up --hosts 4\n  verbena on node2 -- ibstat",
		Args:    cobra.NoArgs,
	}
	flags := addFabricFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.isDetached {
			return runDaemon(cmd.Context(), flags, cmp.Or(a.name, daemon.DefaultName))
		}
		return startDetached(os.Args[1:], syscall.SysProcAttr{Setsid: true}, nil)
	}
	return cmd
}

// daemonServer answers the connections to a lasting fabric.
type daemonServer struct {
	session    *session
	supervisor *launch.Service
	// stop has the daemon end the fabric, and ended is closed when it has.
	stop  func()
	ended chan struct{}
	// commands are the clients of `verbena on`, which must learn how their commands ended.
	commands sync.WaitGroup
	// readers are the service's clients, which may have events or packets left to read.
	readers sync.WaitGroup
}

// runDaemon runs a lasting fabric until `verbena down` or a signal.
func runDaemon(ctx context.Context, flags *fabricFlags, name string) (err error) {
	if err := flags.checkMachine(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer stop()
	d := &daemonServer{stop: stop, ended: make(chan struct{})}
	defer d.awaitClients()
	defer close(d.ended)

	listener, err := daemon.Listen(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, listener.Close()) }()
	d.session, err = startSession(ctx, flags, listener.Dir, warnWithoutBlocking)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.session.close()) }()
	d.supervisor, err = launch.NewService(d.session.supervisor())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.supervisor.Close()) }()

	announceView(d.session.viewURL())
	if err := detach(); err != nil {
		return err
	}
	go func() {
		for conn := range listener.Connections() {
			go d.serve(conn)
		}
	}()
	<-ctx.Done()
	return nil
}

// awaitClients keeps the daemon's process, after its fabric has ended, until its clients have had all
// that is due to them. It gives up on a reader that has stalled.
func (d *daemonServer) awaitClients() {
	const readersTime = 10 * time.Second
	d.commands.Wait()
	read := make(chan struct{})
	go func() {
		d.readers.Wait()
		close(read)
	}()
	select {
	case <-read:
	case <-time.After(readersTime):
	}
}

func (d *daemonServer) serve(conn *net.UnixConn) {
	defer conn.Close()
	purpose, fds := daemon.ReadGreeting(conn)
	switch purpose {
	case daemon.Control:
		d.readers.Add(1)
		defer d.readers.Done()
		service.Serve(d.session.fabric, conn)
	case daemon.Command:
		d.commands.Add(1)
		defer d.commands.Done()
		daemon.ServeCommand(conn, fds, d.supervisor)
	case daemon.Down:
		d.stop()
		<-d.ended
	}
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "End a lasting fabric, and the programs on it",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			conn, err := daemon.Open(a.name, daemon.Down)
			if err != nil {
				return err
			}
			defer conn.Close()
			_, _ = io.Copy(io.Discard, conn) // the connection ends when the fabric has
			return nil
		},
	}
}

// lastingFabric is a line of `verbena ls`.
type lastingFabric struct {
	Name string `json:"name"`
	service.Status
}

// lsReport is what `verbena ls` prints.
type lsReport struct {
	Fabrics []lastingFabric `json:"fabrics"`
}

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Short: "List your lasting fabrics", Args: cobra.NoArgs}
	return report(cmd, listFabrics, func(w io.Writer, all lsReport) {
		table(w, "NAME\tPID\tHOSTS\tOBJECTS", all.Fabrics, func(f lastingFabric) string {
			return fmt.Sprintf("%s\t%d\t%d\t%d", f.Name, f.PID, f.Hosts, f.Objects)
		})
	})
}

func listFabrics([]string) (lsReport, error) {
	all := lsReport{Fabrics: []lastingFabric{}}
	names, err := daemon.Names()
	for _, name := range names {
		named := &app{name: name}
		status, err := service.Client{Dial: named.dial}.Status()
		if err != nil {
			continue // it has just gone
		}
		all.Fabrics = append(all.Fabrics, lastingFabric{Name: name, Status: status})
	}
	return all, err
}
