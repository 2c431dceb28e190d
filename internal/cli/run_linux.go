package cli

// This file has the commands that run a program on a fabric of its own: run and shell.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/share"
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
		if len(args) == 0 {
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

// run runs a command on a new fabric, and then exits as that did. It returns only if Verbena fails.
func run(ctx context.Context, flags *fabricFlags, argv []string) error {
	if err := flags.checkMachine(); err != nil {
		return err
	}
	if flags.interfaces == nil {
		return runOwnFabric(ctx, flags, argv, nil)
	}
	owner, guest, err := share.Meet(flags.sharingKey())
	if err != nil {
		return err
	}
	if guest != nil {
		return runAsGuest(guest, flags, argv)
	}
	return runOwnFabric(ctx, flags, argv, owner)
}

// runOwnFabric is run for a fabric in this process. It serves the guests of owner too, unless that is nil.
func runOwnFabric(ctx context.Context, flags *fabricFlags, argv []string, owner *share.Owner) error {
	s, err := startSession(ctx, flags, "")
	if err != nil {
		return err
	}
	supervisor := s.supervisor()
	if owner != nil {
		supervisor = shareWith(owner, supervisor)
	}
	isShell := flags.cmd.Name() == "shell"
	host := s.fabric.Cluster.Hosts[s.kernel.Host]
	if isShell && isTerminal(os.Stdin) {
		warn(fmt.Sprintf("this shell is on %s; 'verbena stat' shows the fabric, and 'exit' ends it", host.Name))
	}
	enterHost := func() error { return netns.Enter(s.namespaces.Space(host).Paths()) }
	finishReports := printReports(s.fabric.Reports)
	status, err := launch.Run(argv, os.Environ(), enterHost, supervisor)
	if owner != nil {
		owner.Finish(nil) // if the command has not started, guests may have
	}
	outcome := s.fabric.Outcome(summarySize)
	summary := newWhyReport(outcome.Why)
	reports := finishReports()
	if err := errors.Join(err, s.close()); err != nil {
		return err
	}
	if status != 0 && !isShell {
		warnOfEach("the command failed; the last things that went wrong on the fabric were:", summary.Causes)
		warnOfEach("when the command failed, these were waiting:", summary.longestWaits(summarySize))
		if len(reports) == 0 {
			warnOfEach("if the command fails only under --sanitize, it counts on more than hardware promises; "+
				"the adapters have:", outcome.Liberties)
		}
	}
	if flags.strict && len(outcome.Misuses) > 0 {
		warnOfEach("--strict found:", outcome.Misuses)
		status = cmp.Or(status, exitedWithOne)
	}
	if len(reports) > 0 {
		warnOfEach("--sanitize found:", summarizeReports(reports))
		status = cmp.Or(status, exitedWithOne)
	}
	launch.ExitLike(status)
	return nil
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
