package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/daemon"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/service"
)

func insideFabric() bool {
	_, err := os.Stat(kernel.ControlPath)
	return err == nil
}

// dial connects to the fabric that is named, else to the one that this process is in, else to the only lasting one.
func (a *app) dial() (io.ReadWriteCloser, error) {
	if a.name == "" && insideFabric() {
		return os.OpenFile(kernel.ControlPath, os.O_RDWR, 0)
	}
	return daemon.Open(a.name, daemon.Control)
}

func (a *app) onCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "on HOST [--] COMMAND [ARG...]",
		Short:       "Run a command on a host of this fabric, or of a lasting one",
		Example:     "  verbena on node2 -- ibstat",
		Annotations: map[string]string{runsCommand: ""},
	}
	// A lasting fabric starts the command itself, and these bring it to where its user is.
	dir, umask := cmd.Flags().String("dir", "", ""), cmd.Flags().Int("umask", 0, "")
	cmd.Flags().Lookup("dir").Hidden, cmd.Flags().Lookup("umask").Hidden = true, true
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 && args[1] == "--" {
			args = append(args[:1], args[2:]...)
		}
		switch {
		case len(args) < 2:
			return errors.New("on needs a host and a command, as in 'verbena on node2 -- ibstat'")
		case *dir != "":
			unix.Umask(*umask)
			if err := os.Chdir(*dir); err != nil {
				return err
			}
		case a.name != "" || !insideFabric():
			return a.runOutside(args)
		}
		return a.runInside(args[0], args[1:])
	}
	return cmd
}

func (a *app) runInside(host string, argv []string) error {
	response, err := a.ask(service.Request{Op: service.FindHost, Place: host})
	if err != nil {
		return err
	}
	if err := kernel.LabelHost(response.Host); err != nil {
		return fmt.Errorf("cannot move to %s: %w", host, err)
	}
	runtime.LockOSThread() // for the exec
	if err := netns.Enter(response.Namespaces); err != nil {
		return err
	}
	return launch.Exec(argv, os.Environ())
}

func (a *app) runOutside(args []string) error {
	response, err := a.ask(service.Request{Op: service.Status})
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if _, envErr := prepareEnvironment(response.Status.Namespaces); errors.Join(err, envErr) != nil {
		return errors.Join(err, envErr)
	}
	status, err := daemon.Run(a.name, append([]string{"verbena", "on", "--dir", dir, "--umask", strconv.Itoa(unix.Umask(0)), "--"}, args...))
	if err == nil {
		launch.ExitLike(status)
	}
	return err
}
