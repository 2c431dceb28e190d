package cli

// This file has the commands that run a program on a fabric of its own: run and shell.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/service"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command on a fabric of its own",
		Long: `Run starts a fabric, runs the command on one of its hosts, and ends both the
fabric and any process that the command leaves behind. Without flags, node1 and
node2 each have the adapters hca0 and hca1, on switch1.

The exit status is the command's; 1 in place of 0 if --strict or --sanitize found
something, 125 if Verbena failed, 126 if the command could not be run, and 127
if it was not found.`,
		Example: `  verbena run -- ibv_devinfo -v
  verbena run -- sh -c 'verbena on node2 -- ib_write_bw -d hca1 & sleep 1
                        ib_write_bw -d hca0 localhost; wait'`,
		Annotations: map[string]string{runsCommand: ""},
	}
	flags := addRunFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !flags.isDetached {
			return errors.New("run needs a command, as in 'verbena run -- ibv_devinfo'")
		}
		return run(cmd.Context(), flags, args)
	}
	return cmd
}

func shellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:         "shell [flags]",
		Short:       "Run your shell on a fabric of its own",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{runsCommand: ""},
	}
	flags := addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return run(cmd.Context(), flags, []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")})
	}
	return cmd
}

// summarySize is how many causes, and how many waits, explain a command that has failed.
const summarySize = 5

// exitedWithOne is the wait status of a process that has exited with 1.
const exitedWithOne = 1 << 8

// ending is what there is to say of a fabric when a command has ended.
type ending struct {
	Outcome service.Outcome
	Reports []sanitizer.Report
	// Failure is the error with which another process's fabric has ended.
	Failure string
}

// run runs a command on a new fabric, and then exits as that did. It returns only if Verbena fails.
func run(ctx context.Context, flags *fabricFlags, argv []string) error {
	if err := flags.checkMachine(); err != nil {
		return err
	}
	var status unix.WaitStatus
	var end *ending
	var err error
	switch {
	case flags.isDetached:
		return runKeeper(ctx, flags)
	case flags.interfaces != nil && canShare():
		status, end, err = runAsGuest(flags, argv)
	default:
		status, end, err = runOwnFabric(ctx, flags, argv)
	}
	if err != nil {
		return err
	}
	launch.ExitLike(flags.conclude(status, end))
	return nil
}

// runOwnFabric runs a command on a fabric in this process.
func runOwnFabric(ctx context.Context, flags *fabricFlags, argv []string) (unix.WaitStatus, *ending, error) {
	s, err := startSession(ctx, flags, "", warnWithoutBlocking)
	if err != nil {
		return 0, nil, err
	}
	if err := s.kernel.SetCommand(os.Getpid()); err != nil {
		return 0, nil, errors.Join(err, s.close())
	}
	supervisor := s.supervisor()
	supervisor.Started = func(pid int) { _ = s.kernel.SetCommand(pid) } // its host has been kept up
	announceView(s.viewURL())
	flags.greet(s.host().Name)
	enterHost := func() error {
		host, err := s.fabric.FindHost(s.host().Name)
		return cmp.Or(err, netns.Enter(host.Namespaces))
	}
	finishReports := printReports(s.fabric.Reports)
	status, err := launch.Run(argv, os.Environ(), enterHost, supervisor)
	end := &ending{Outcome: s.fabric.Outcome(time.Time{}, summarySize)}
	end.Reports = finishReports()
	return status, end, errors.Join(err, s.close())
}

func (f *fabricFlags) isShell() bool { return f.cmd.Name() == "shell" }

// greet tells the user of a shell where it is.
func (f *fabricFlags) greet(host string) {
	if f.isShell() && isTerminal(os.Stdin) {
		warn(fmt.Sprintf("this shell is on %s; 'verbena stat' shows the fabric, and 'exit' ends it", host))
	}
}

// conclude explains a command's failure, prints what the checks have found, and returns the status to exit with.
func (f *fabricFlags) conclude(status unix.WaitStatus, end *ending) unix.WaitStatus {
	if status != 0 && !f.isShell() {
		summary := newWhyReport(end.Outcome.Why)
		warnOfEach("the command failed; the last things that went wrong on the fabric were:", summary.Causes)
		warnOfEach("when the command failed, these were waiting:", summary.longestWaits(summarySize))
		if len(end.Reports) == 0 {
			warnOfEach("if the command fails only under --sanitize, it counts on more than hardware promises; "+
				"the adapters have:", end.Outcome.Liberties)
		}
	}
	if f.strict && len(end.Outcome.Misuses) > 0 {
		warnOfEach("--strict found:", end.Outcome.Misuses)
		status = cmp.Or(status, exitedWithOne)
	}
	if len(end.Reports) > 0 {
		warnOfEach("--sanitize found:", summarizeReports(end.Reports))
		status = cmp.Or(status, exitedWithOne)
	}
	return status
}

// warnOfEach prints some lines under a heading, unless there are none.
func warnOfEach[T string | cause.Entry](heading string, lines []T) {
	if len(lines) > 0 {
		warn(heading)
	}
	for _, line := range lines {
		warn(fmt.Sprintf("  %v", line))
	}
}
