package cli

// This file lets the commands that run on the machine's interfaces at one time share their adapters.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/share"
)

// canShare reports whether a process can serve commands that are not its descendants, which Yama may forbid.
func canShare() bool {
	scope, _ := launch.CheckPtrace() // checkMachine has seen its error
	return scope != "1" || os.Geteuid() == 0
}

// sharingKey returns what two commands must have in common to share a fabric: the program, its flags, the namespaces
// in which it names processes and files, and the limit that chooses the numbers of descriptors.
func (f *fabricFlags) sharingKey() string {
	self := procmem.Thread(os.Getpid())
	program, _ := os.Executable() // the rest of the key will do
	key := fmt.Sprintln(program, self.FileLimit().Max)
	for _, kind := range []procmem.Namespace{"pid", "mnt", "user"} {
		key += string(self.Namespace(kind))
	}
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "strict" { // which each command applies by itself
			key += fmt.Sprintln(flag.Name, flag.Value)
		}
	})
	return key
}

// runAsGuest runs a command on the fabric of a keeper, which it starts if there is none.
func runAsGuest(flags *fabricFlags, argv []string) (unix.WaitStatus, *ending, error) {
	guest, err := share.Meet[ending](flags.sharingKey(), func(socket *os.File) error {
		withoutCommand := os.Args[1 : len(os.Args)-flags.cmd.Flags().NArg()]
		withoutCommand = slices.DeleteFunc(slices.Clone(withoutCommand), func(arg string) bool { return arg == "--" })
		// Linux schedules each session as a group, and a command that yields would not yield to another's keeper.
		return startDetached(withoutCommand, syscall.SysProcAttr{Setpgid: true}, os.Stdout, socket)
	})
	if err != nil {
		return 0, nil, err
	}
	var locks unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &locks) // the resource exists
	locks.Cur = guest.Label
	if err := unix.Setrlimit(unix.RLIMIT_LOCKS, &locks); err != nil {
		return 0, nil, fmt.Errorf("the hard limit on file locks is below that of the command that came first: %w", err)
	}
	if _, err := flags.prepareProcess(); err != nil {
		return 0, nil, err
	}
	flags.greet(guest.Host)

	var end *ending
	supervisor := launch.Supervisor{Options: guest.Filter, Borrower: guest.Keeper}
	supervisor.Lend = func(listener *seccomp.Listener) (err error) {
		end, err = guest.Lend(listener, warn)
		return err
	}
	stay := func() error { return nil }
	status, err := launch.Run(argv, os.Environ(), stay, supervisor)
	if err != nil {
		return 0, nil, err
	}
	for _, r := range end.Reports {
		warnOfReport(r)
	}
	if end.Failure != "" {
		return 0, nil, errors.New(end.Failure)
	}
	return status, end, nil
}

// keptFabric is the share.Fabric of a session.
type keptFabric struct{ *session }

func (f keptFabric) Handle(call *seccomp.Call) { f.kernel.Handle(call) }

func (f keptFabric) Visit() func() *ending {
	start := time.Now()
	earlier := f.fabric.Reports.Reports()
	return func() *ending {
		outcome := f.fabric.Outcome(start, summarySize)
		return &ending{Outcome: outcome, Reports: reportsSince(earlier, f.fabric.Reports.Reports())}
	}
}

func (f keptFabric) End(last *ending) {
	if err := f.close(); err != nil {
		last.Failure = err.Error()
	}
}

// runKeeper runs a fabric for runAsGuest.
func runKeeper(ctx context.Context, flags *fabricFlags) error {
	// A job's signals are for its commands, which may need their adapters to end in good order.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	keeper, err := share.NewKeeper[ending](os.NewFile(readyFD+1, "the guests' socket"))
	if err != nil {
		return err
	}
	s, err := startSession(ctx, flags, "", keeper.Warn)
	if err != nil {
		return err
	}
	if err := detach(); err != nil {
		return errors.Join(err, s.close())
	}
	welcome := share.Welcome{
		Host:   s.host().Name,
		Filter: s.kernel.FilterOptions(),
		Label:  procmem.Thread(os.Getpid()).LocksLimit(),
	}
	keeper.Serve(welcome, keptFabric{s})
	return nil
}
