//go:build linux

package rawpoll

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// OnOwnThread runs a function on a thread that then ends, and so may be changed.
// That is never the main one, whose namespaces /proc/self describes.
func OnOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			done <- OnOwnThread(f)
		} else {
			done <- f()
		}
	}()
	return <-done
}
