//go:build linux

// Package netns gives each host a network namespace and a host name, and IPoIB's
// interfaces as TUN devices in it. Unless they say otherwise, methods need the
// fabric's Loop held.
package netns

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

const namespaceFlags = unix.CLONE_NEWNET | unix.CLONE_NEWUTS

// Acquire returns if this process may make namespaces. Otherwise it starts the
// program again in a user namespace, with the same ids and all capabilities there.
// A Go program has threads and cannot enter one, so that takes util-linux's unshare.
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
	argv := []string{"unshare", "--user", "--map-current-user", "--keep-caps"}
	if output, err := exec.Command(unshare, append(argv[1:], unshare, "--net", "--uts", self, "version")...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %s", advice, output)
	}
	return syscall.Exec(unshare, append(append(argv, self), os.Args[1:]...), os.Environ())
}

func checkTUN() error {
	if err := unix.Access(tunPath, unix.R_OK|unix.W_OK); err != nil {
		return fmt.Errorf("--netns needs %s (in a container, pass it with --device): %w", tunPath, err)
	}
	return nil
}

// Enter moves the calling thread into the namespaces that Paths names.
func Enter(paths []string) error {
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = errors.Join(unix.Setns(fd, 0), unix.Close(fd))
		}
		if err != nil {
			return fmt.Errorf("enter the host's namespaces: %w", err)
		}
	}
	return nil
}
