package cli

// This file has `verbena capture`, and what `run --capture` shares with it.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/capture"
)

// createOutput creates the file of a capture. The path "-" is standard output.
func createOutput(path string) (*capture.Output, error) {
	if path != "-" {
		return capture.Create(path)
	}
	if isTerminal(os.Stdout) {
		return nil, errors.New("a capture is not for a terminal; give a file, or pipe it to 'tshark -r -'")
	}
	// Go ends a program whose write to descriptor 1 finds no reader, and this one may be a fabric.
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	if err != nil {
		return nil, fmt.Errorf("standard output: %w", err)
	}
	return capture.NewOutput("standard output", os.NewFile(uintptr(fd), "standard output")), nil
}

// closeCapture ends a fabric's own capture. A reader that has stalled or gone is not the failure
// of the fabric or of its command, and only gets a warning.
func closeCapture(c *capture.Capture) error {
	// Running a command replaces Go's handlers. Only after Ignore does Notify put them back.
	signal.Ignore(unix.SIGINT, unix.SIGTERM)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM)
	defer stop()
	err := c.Close(ctx.Done())
	if errors.Is(err, capture.ErrIncomplete) {
		warnWithoutBlocking(err.Error())
		return nil
	}
	if err != nil {
		return fmt.Errorf("write the capture: %w", err)
	}
	return nil
}

func (a *app) captureCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "capture FILE [PLACE]",
		Short: "Write packets as pcapng, until interrupted",
		Args:  cobra.RangeArgs(1, 2),
		Long: "Capture writes each packet of the fabric, or those that pass the ports at a place. " +
			"The file - is standard output.",
		Example: "  verbena capture - node1/hca0 | tshark -r -",
		RunE: func(_ *cobra.Command, args []string) error {
			return a.capture(args[0], optionalPlace(args[1:]))
		},
	}
}

// capture stops at the first signal, and at a second no longer waits for its reader.
func (a *app) capture(path, place string) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	packets, err := a.fabric.Capture(place)
	if err != nil {
		return err
	}
	defer packets.Close()
	output, err := createOutput(path)
	if err != nil {
		return err
	}
	warn("capturing on " + cmp.Or(place, "the whole fabric") + "; interrupt to stop")

	var copyErr error
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, err := io.Copy(output, packets)
		copyErr = errors.Join(err, output.Close())
	}()
	select {
	case <-copied:
		return copyErr
	case <-signals:
	}
	packets.Stop()
	if err := output.Await(copied, nextInterruption(signals)); err != nil {
		return err
	}
	return copyErr
}

// nextInterruption returns a channel that is closed when the user interrupts again. It ignores
// the signals of the next second, as timeout(1) and shells signal both a process and its group.
func nextInterruption(signals <-chan os.Signal) <-chan struct{} {
	interrupted := make(chan struct{})
	first := time.Now()
	go func() {
		for range signals {
			if time.Since(first) > time.Second {
				close(interrupted)
				return
			}
		}
	}()
	return interrupted
}
