package cli

// This file lets the commands that run on the machine's interfaces at one time share their adapters.

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/launch"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/share"
	"github.com/verbena-ib/verbena/internal/service"
)

// sharingKey returns what two commands must have in common to share a fabric: the program, its flags, the namespaces
// in which it names processes and files, and the limit that chooses the numbers of descriptors.
func (f *fabricFlags) sharingKey() string {
	self := procmem.Thread(os.Getpid())
	program, _ := os.Executable() // the rest of the key will do
	key := fmt.Sprintln(program, self.FileLimit().Max)
	for _, kind := range []procmem.Namespace{"pid", "mnt", "user"} {
		key += string(self.Namespace(kind))
	}
	f.cmd.Flags().Visit(func(flag *pflag.Flag) { key += fmt.Sprintln(flag.Name, flag.Value) })
	return key
}

// shareWith returns a supervisor whose fabric also serves an owner's guests, and lasts until they have ended.
func shareWith(owner *share.Owner, supervisor launch.Supervisor) launch.Supervisor {
	var oneAtATime sync.Mutex
	handle := supervisor.Handle
	supervisor.Handle = func(call *seccomp.Call) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		handle(call)
	}
	supervisor.Linger = func(interrupted <-chan struct{}) {
		const usualLag = 5 * time.Second
		note := time.AfterFunc(usualLag, func() {
			warn(fmt.Sprintf("the command has ended; waiting for %d that use its adapters", owner.Guests()))
		})
		defer note.Stop()
		owner.Finish(interrupted)
	}
	label := procmem.Thread(os.Getpid()).LocksLimit()
	owner.Serve(share.Welcome{Filter: supervisor.Options, Label: label}, supervisor.Handle)
	return supervisor
}

// runAsGuest is run for a command whose fabric is another process's.
func runAsGuest(guest *share.Guest, flags *fabricFlags, argv []string) error {
	if scope, _ := launch.CheckPtrace(); scope == "1" && os.Geteuid() != 0 {
		return errors.New("another Verbena of yours has these adapters, and kernel.yama.ptrace_scope 1 keeps it from " +
			"serving this command; use 'verbena up --interface' and 'verbena on'")
	}
	var locks unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &locks) // the resource exists
	locks.Cur = guest.Label
	if err := unix.Setrlimit(unix.RLIMIT_LOCKS, &locks); err != nil {
		return fmt.Errorf("the hard limit on file locks is below that of the Verbena that has the adapters: %w", err)
	}
	if _, err := prepareEnvironment(service.Status{Sanitize: flags.sanitize}); err != nil {
		return err
	}
	if limit, _ := parseMemlock(flags.memlock); limit != nil { // the owner has parsed the same
		if err := showMemlock(*limit); err != nil {
			return err
		}
	}
	stay := func() error { return nil }
	status, err := launch.Run(argv, os.Environ(), stay, launch.Supervisor{Options: guest.Filter, Lend: guest.Lend})
	if err != nil {
		return err
	}
	launch.ExitLike(status)
	return nil
}
