package cli

// This file starts the processes that run a fabric in the background.

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// readyFD is where such a process writes a byte to say that its fabric is up.
const readyFD = 3

// startDetached runs this program again with some arguments and --detached, and waits until it calls detach. Until
// then it reports its own failures. apart says how far it leaves this process's job. It gets files as the
// descriptors after readyFD.
func startDetached(args []string, apart syscall.SysProcAttr, stdout io.Writer, files ...*os.File) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ready, childsEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	child := exec.Command(self, append(slices.Clone(args), "--detached")...)
	child.Stdin = os.Stdin
	child.Stdout = stdout
	child.Stderr = os.Stderr
	child.ExtraFiles = append([]*os.File{childsEnd}, files...)
	child.SysProcAttr = &apart
	err = child.Start()
	childsEnd.Close()
	if err != nil {
		return err
	}
	if n, _ := ready.Read(make([]byte, 1)); n == 0 {
		_ = child.Wait() // it has failed
		return exitStatus(max(1, child.ProcessState.ExitCode()))
	}
	return nil
}

// detach leaves the working directory, says that the fabric is up, and lets go of all that this process has
// inherited: a terminal, a lock, or a pipe whose reader waits for its end.
func detach() error {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	open, err := os.ReadDir("/proc/self/fd")
	if err := errors.Join(err, os.Chdir("/")); err != nil {
		return err
	}
	if _, err := unix.Write(readyFD, []byte{1}); err != nil {
		return err
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name()) // the directory has only numbers
		flags, flagsErr := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		// This process opens everything with O_CLOEXEC.
		if flagsErr == nil && flags&unix.FD_CLOEXEC == 0 {
			err = errors.Join(err, unix.Dup3(null, fd, 0))
		}
	}
	return err
}
