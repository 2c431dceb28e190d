package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/daemon"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/service"
)

func insideFabric() bool {
	_, err := os.Stat(kernel.ControlPath)
	return err == nil
}

// dial connects to the fabric that --name names, else to the one that this process is in, else to
// the only lasting one.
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
	// From outside, the daemon runs `verbena on` inside the fabric, with these to say where the user is.
	dir := cmd.Flags().String("dir", "", "")
	umask := cmd.Flags().Int("umask", 0, "")
	cmd.Flag("dir").Hidden = true
	cmd.Flag("umask").Hidden = true
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 && args[1] == "--" {
			args = slices.Delete(args, 1, 2)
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

// runInside moves this process to a host, and replaces it with the command.
func (a *app) runInside(name string, argv []string) error {
	host, err := a.fabric.FindHost(name)
	if err != nil {
		return err
	}
	if err := kernel.LabelHost(host.Index); err != nil {
		return fmt.Errorf("cannot move to %s: %w", name, err)
	}
	runtime.LockOSThread() // namespaces are entered by a thread, which must be the one that execs
	if err := netns.Enter(host.Namespaces); err != nil {
		return err
	}
	return launch.Exec(argv, os.Environ())
}

// runOutside has a lasting fabric's daemon start the command, and exits as that does. It prints
// the reports that the sanitizer has made meanwhile.
func (a *app) runOutside(hostAndCommand []string) error {
	fabric, err := a.fabric.Status()
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if _, err := prepareEnvironment(fabric); err != nil {
		return err
	}
	earlier := a.reports(fabric)
	umask := unix.Umask(0)
	argv := []string{"verbena", "on", "--dir", dir, "--umask", strconv.Itoa(umask), "--"}
	status, err := daemon.Run(a.name, append(argv, hostAndCommand...))
	if err != nil {
		return err
	}
	for _, r := range reportsSince(earlier, a.reports(fabric)) {
		warnOfReport(r)
	}
	launch.ExitLike(status)
	return nil
}

// reports returns those that a lasting fabric's sanitizer has made.
func (a *app) reports(fabric service.Status) []sanitizer.Report {
	if !fabric.Sanitize {
		return nil
	}
	why, _ := a.fabric.Why(time.Now()) // a fabric that has gone has none
	return why.Reports
}
