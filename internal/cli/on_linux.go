package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/linux/daemon"
	"github.com/verbena-ib/verbena/internal/linux/fanout"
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
		Use:   "on HOSTS [--] COMMAND [ARG...]",
		Short: "Run a command on hosts of this fabric, or of a lasting one",
		Long: `On runs a command on one host, as env would run it here.

Given a list, such as node1,node3 or 'node[1-8]', it runs the command on all of
those hosts at once, with no input, and puts the host's name before each line of
output. The exit status is then the highest of the commands'.`,
		Example:     "  verbena on node2 -- ibstat\n  verbena on 'node[1-4]' -- ibstat -p",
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
		if hostlist.IsList(args[0]) {
			return a.runOnEach(args[0], args[1:])
		}
		return a.runInside(args[0], args[1:])
	}
	return cmd
}

// runInside moves this process to a host, and replaces it with the command.
func (a *app) runInside(name string, argv []string) error {
	if err := a.moveTo(name); err != nil {
		return err
	}
	return launch.Exec(argv, os.Environ())
}

// moveTo puts this process on a host, and with it the commands that the calling goroutine starts.
func (a *app) moveTo(name string) error {
	host, err := a.fabric.FindHost(name)
	if err != nil {
		return err
	}
	if err := kernel.LabelHost(host.Index); err != nil {
		return fmt.Errorf("cannot move to %s: %w", name, err)
	}
	runtime.LockOSThread() // namespaces are entered by a thread, which must be the one that execs
	return netns.Enter(host.Namespaces)
}

// maxHostsAtOnce is the most hosts that `on` runs a command on. Each takes a process and two pipes.
const maxHostsAtOnce = 4096

// runOnEach runs a command on all the hosts of a list at once, and fails with the highest status.
func (a *app) runOnEach(list string, argv []string) error {
	hosts, err := a.hostsOf(list)
	if err != nil {
		return err
	}
	if len(hosts) > maxHostsAtOnce {
		return fmt.Errorf("on takes at most %d hosts at once, not %d", maxHostsAtOnce, len(hosts))
	}
	jobs := make([]fanout.Job, len(hosts))
	for i, host := range hosts {
		jobs[i] = fanout.Job{Label: host, Argv: append([]string{"/proc/self/exe", "on", host, "--"}, argv...)}
	}
	statuses, err := fanout.Run(jobs, os.Stdout, os.Stderr)
	if err != nil {
		return err
	}
	failed := map[int][]string{} // by status
	highest := 0
	for i, ended := range statuses {
		if status := fanout.ExitStatus(ended); status != 0 {
			failed[status] = append(failed[status], hosts[i])
			highest = max(highest, status)
		}
	}
	for _, status := range slices.Sorted(maps.Keys(failed)) {
		warn(fmt.Sprintf("the command gave status %d on %s", status, hostlist.Compress(failed[status])))
	}
	if highest != 0 {
		return exitStatus(highest)
	}
	return nil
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
