//go:build linux

package rawpoll

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// OnOwnThread runs a function on a thread that then ends, so the function may change the thread's
// namespaces or filter. That is never the main thread, whose namespaces /proc/self describes.
func OnOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// While this goroutine holds the main thread, the next one cannot get it.
			defer runtime.UnlockOSThread()
			done <- OnOwnThread(f)
		} else {
			done <- f()
		}
	}()
	return <-done
}
