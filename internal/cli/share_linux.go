package cli

// This file lets the commands that run on the machine's interfaces at one time share their adapters.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/share"
)

// canShare reports whether a process can serve commands that are not its descendants, which Yama may forbid.
func canShare() bool {
	scope, _ := launch.CheckPtrace() // checkMachine has seen its error
	return scope != "1" || os.Geteuid() == 0
}

// sharingTerms returns what two commands must have in common to share a fabric: its flags, the program, the namespaces
// in which that names processes and files, and the limit that chooses the numbers of descriptors.
func (f *fabricFlags) sharingTerms() share.Terms {
	self := procmem.Thread(os.Getpid())
	program, _ := os.Executable() // the rest will do
	terms := share.Terms{Surroundings: fmt.Sprintln(program, self.FileLimit().Max)}
	for _, kind := range []procmem.Namespace{"pid", "mnt", "user"} {
		terms.Surroundings += string(self.Namespace(kind))
	}
	var flags []string
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		switch flag.Name {
		case "interface", "strict", "roce", "keep-hostname", "detached":
			return // these make no other fabric of the same interfaces
		case "capture", "suppressions":
			value = identifyFile(value)
		}
		flags = append(flags, fmt.Sprintf("--%s=%s", flag.Name, value))
	})
	terms.Flags = cmp.Or(strings.Join(flags, " "), "none")
	return terms
}

// identifyFile returns a text that is the same for the paths that mean one file to two commands.
func identifyFile(path string) string {
	if path == "-" {
		output, _ := os.Readlink("/proc/self/fd/1") // if it is closed, the capture fails
		return output
	}
	absolute, _ := filepath.Abs(path) // without a working directory, opening it fails
	return absolute
}

// checkTerms refuses a keeper whose fabric is not the one that the flags ask for.
func (f *fabricFlags) checkTerms(w share.Welcome) error {
	taken := fmt.Sprintf("process %d has the adapters of %s for other commands",
		w.Keeper, strings.Join(f.interfaces, " and "))
	switch own := f.sharingTerms(); {
	case own.Flags != w.Terms.Flags:
		return fmt.Errorf("%s, and sharing them needs the same flags; theirs: %s; yours: %s",
			taken, w.Terms.Flags, own.Flags)
	case own.Surroundings != w.Terms.Surroundings:
		return fmt.Errorf("%s, which have another binary of Verbena, container or hard limit on open files", taken)
	}
	return nil
}

// runAsGuest runs a command on the fabric of a keeper, which it starts if there is none.
func runAsGuest(flags *fabricFlags, argv []string) (unix.WaitStatus, *ending, error) {
	// Compiling the library may take longer than a guest waits for its keeper.
	_, _ = preload.Library() // prepareProcess reports a failure
	guest, err := share.Meet[ending](strings.Join(flags.interfaces, ","), func(socket *os.File) error {
		withoutCommand := os.Args[1 : len(os.Args)-flags.cmd.Flags().NArg()]
		withoutCommand = slices.DeleteFunc(slices.Clone(withoutCommand), func(arg string) bool { return arg == "--" })
		// Linux schedules each session as a group, and a command that yields would not yield to another's keeper.
		return startDetached(withoutCommand, syscall.SysProcAttr{Setpgid: true}, os.Stdout, socket)
	})
	if err != nil {
		return 0, nil, err
	}
	if err := flags.checkTerms(guest.Welcome); err != nil {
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
	announceView(guest.ViewURL)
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
