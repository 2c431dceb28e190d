//go:build linux

// Package netns gives each host of a fabric a network namespace and a host name of its own, for
// --netns. Each IPoIB interface is a TUN device in its host's namespace, so the kernel's IP stack
// runs on top of package ipoib as it does on top of Linux's ib_ipoib driver.
//
// Start reading at [Hosts], which moves the packets. A [Space] is one host's ipoib.Stack, and
// link.go has the TUN device. describe.go and requests.go show it to route netlink as InfiniBand.
//
// Unless they say otherwise, methods need the fabric's Loop held.
package netns

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

const namespaceFlags = unix.CLONE_NEWNET | unix.CLONE_NEWUTS

// Acquire makes sure that this process may create namespaces. If it may not, Acquire runs the
// program again in a user namespace, with the same ids and all capabilities there, and returns only
// if that fails. A Go program has threads and so cannot enter a user namespace itself, which is why
// this needs util-linux's unshare.
func Acquire() error {
	if rawpoll.OnOwnThread(func() error { return unix.Unshare(namespaceFlags) }) == nil {
		return checkTUN()
	}
	const advice = "--netns needs root, or unprivileged user namespaces and util-linux 2.35's unshare " +
		"(see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns)"
	self, err := os.Executable()
	unshare, lookErr := exec.LookPath("unshare")
	if err := errors.Join(err, lookErr); err != nil {
		return fmt.Errorf("%s: %w", advice, err)
	}
	// There is no way back from exec, so first try out all that will be needed after it.
	options := []string{"--user", "--map-current-user", "--keep-caps"}
	trial := slices.Concat(options, []string{unshare, "--net", "--uts", self, "version"})
	if output, err := exec.Command(unshare, trial...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %s", advice, output)
	}
	argv := slices.Concat([]string{"unshare"}, options, []string{self}, os.Args[1:])
	return syscall.Exec(unshare, argv, os.Environ())
}

func checkTUN() error {
	if err := unix.Access(tunPath, unix.R_OK|unix.W_OK); err != nil {
		return fmt.Errorf("--netns needs %s (in a container, pass it with --device): %w", tunPath, err)
	}
	return nil
}

// Enter moves the calling thread into the namespaces that [Space.Paths] has returned.
func Enter(paths []string) error {
	for _, path := range paths {
		if err := enter(path); err != nil {
			return fmt.Errorf("enter the host's namespaces: %w", err)
		}
	}
	return nil
}

func enter(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Setns(fd, 0)
}
