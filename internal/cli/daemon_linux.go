package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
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

// readyFD is where a fabric's process says that it is up.
const readyFD = 3

func (a *app) upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "up [flags]", Short: "Start a fabric that lasts until 'verbena down'", Args: cobra.NoArgs,
		Example: "  verbena up --hosts 4\n  verbena on node2 -- ibstat",
	}
	flags, detached := addFabricFlags(cmd), cmd.Flags().Bool("detached", false, "be the fabric's process")
	cmd.Flags().Lookup("detached").Hidden = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *detached {
			return last(cmd.Context(), flags, cmp.Or(a.name, daemon.DefaultName))
		}
		return detach()
	}
	return cmd
}

// exitStatus is a failure that has already been reported.
type exitStatus int

func (exitStatus) Error() string { return "" }
func (s exitStatus) Status() int { return int(s) }

// detach starts the fabric's process, which reports its own failures, and waits until it is up.
func detach() error {
	ready, theirs, err := os.Pipe()
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	fabric := exec.Command(self, append(os.Args[1:], "--detached")...)
	fabric.Stdin, fabric.Stderr, fabric.ExtraFiles, fabric.SysProcAttr = os.Stdin, os.Stderr, []*os.File{theirs}, &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(fabric.Start(), theirs.Close()); err != nil {
		return err
	}
	if n, _ := ready.Read(make([]byte, 1)); n == 0 {
		_ = fabric.Wait() // it has failed
		return exitStatus(1)
	}
	return nil
}

// last is the life of a lasting fabric.
func last(ctx context.Context, flags *fabricFlags, name string) (err error) {
	if err := flags.check(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer stop()
	var clients sync.WaitGroup // of commands, which must learn how those ended
	defer clients.Wait()
	ended := make(chan struct{})
	defer close(ended)
	listener, err := daemon.Listen(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, listener.Close()) }()
	s, err := flags.start(ctx, listener.Dir)
	if err != nil {
		return err
	}
	supervisor, err := launch.NewService(s.kernel.Handle)
	if err != nil {
		return errors.Join(err, s.close())
	}
	if err = letGo(); err == nil {
		go accept(listener, func(conn *net.UnixConn, purpose daemon.Purpose, fds []int) {
			switch purpose {
			case daemon.Control:
				s.control.Serve(conn)
			case daemon.Command:
				clients.Add(1)
				daemon.ServeCommand(conn, fds, supervisor)
				clients.Done()
			case daemon.Down:
				stop()
				<-ended
			}
		})
		<-ctx.Done()
	}
	return errors.Join(err, supervisor.Close(), s.close())
}

// letGo leaves the terminal and the working directory, and says that the fabric is up.
func letGo() error {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err = errors.Join(err, os.Chdir("/")); err == nil {
		_, err = unix.Write(readyFD, []byte{1})
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup3(null, unix.Stdin, 0), unix.Dup3(null, unix.Stderr, 0), unix.Close(null), unix.Close(readyFD))
}

func accept(listener *daemon.Listener, serve func(*net.UnixConn, daemon.Purpose, []int)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // as when descriptors have run out
			time.Sleep(10 * time.Millisecond)
			continue
		}
		go func() {
			defer conn.Close()
			purpose, fds := daemon.Greet(conn)
			serve(conn, purpose, fds)
		}()
	}
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "End a lasting fabric, and the programs on it", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			conn, err := daemon.Open(a.name, daemon.Down)
			if err != nil {
				return err
			}
			defer conn.Close()
			_, _ = io.Copy(io.Discard, conn) // it ends with the fabric
			return nil
		},
	}
}

func lsCommand() *cobra.Command {
	type entry struct {
		Name string `json:"name"`
		service.FabricStatus
	}
	type fabrics struct {
		Fabrics []entry `json:"fabrics"`
	}
	return report(
		&cobra.Command{Use: "ls", Short: "List your lasting fabrics", Args: cobra.NoArgs},
		func([]string) (fabrics, error) {
			all := fabrics{[]entry{}}
			names, err := daemon.Names()
			for _, name := range names {
				if response, err := (&app{name: name}).ask(service.Request{Op: service.Status}); err == nil { // else it has just gone
					all.Fabrics = append(all.Fabrics, entry{name, response.Status})
				}
			}
			return all, err
		},
		func(w io.Writer, all fabrics) {
			table(w, "NAME\tPID\tHOSTS\tOBJECTS", all.Fabrics, func(e entry) string { return fmt.Sprintf("%s\t%d\t%d\t%d", e.Name, e.PID, e.Hosts, e.Objects) })
		},
	)
}
