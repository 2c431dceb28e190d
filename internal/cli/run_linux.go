package cli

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
)

func (a *app) systemCommands() []*cobra.Command {
	return append(a.faultCommands(),
		runCommand(), shellCommand(), a.upCommand(), a.downCommand(), lsCommand(), a.onCommand(), a.statCommand(), a.addrCommand(),
		a.objectsCommand(), a.whyCommand(), a.captureCommand(), a.partitionCommand(), a.ipoibCommand(), a.doctorCommand())
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command on a fabric of its own",
		Long: `Run starts a fabric, runs the command on one of its hosts, and ends both the
fabric and any process that the command leaves behind. Without flags, node1 and
node2 each have the adapters hca0 and hca1, on switch1.

The exit status is the command's; 125 if Verbena failed, 126 if the command
could not be run, and 127 if it was not found.`,
		Example: `  verbena run -- ibv_devinfo -v
  verbena run -- sh -c 'verbena on node2 -- ib_write_bw -d hca1 & sleep 1; ib_write_bw -d hca0 localhost; wait'`,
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

// run returns only if it fails.
func run(ctx context.Context, flags *fabricFlags, argv []string) error {
	if err := flags.check(); err != nil {
		return err
	}
	s, err := flags.start(ctx, "")
	if err != nil {
		return err
	}
	host := s.Hosts[s.kernel.Host]
	if flags.cmd.Name() == "shell" && isTerminal(os.Stdin) {
		warn(fmt.Sprintf("this shell is on %s; 'verbena stat' shows the fabric, and 'exit' ends it", host.Name))
	}
	status, err := launch.Run(argv, os.Environ(), func() error { return netns.Enter(s.control.Namespaces(host)) }, s.kernel.Handle)
	const summarySize = 5
	var summary whyReport
	var misuses []cause.Entry
	s.Net.Do(func() {
		s.kernel.Closings.Reap()
		s.Net.Settle()
		summary = newWhyReport(s.Net.Causes.Last(summarySize), s.Net.Causes.Waits())
		misuses = s.Net.Causes.Misuses()
	})
	if err := errors.Join(err, s.close()); err != nil {
		return err
	}
	if status != 0 && flags.cmd.Name() == "run" {
		list("the command failed; the last things that went wrong on the fabric were:", summary.Causes)
		list("when the command failed, these were waiting:", summary.longestWaits(summarySize))
	}
	if flags.strict && len(misuses) > 0 {
		list("--strict found:", misuses)
		status = cmp.Or(status, 1<<8)
	}
	launch.ExitLike(status)
	return nil
}

func list[T string | cause.Entry](heading string, lines []T) {
	if len(lines) > 0 {
		warn(heading)
	}
	for _, line := range lines {
		warn(fmt.Sprintf("  %v", line))
	}
}
