//go:build linux

package symbols

import (
	"runtime"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// isTrampoline reports whether a signal handler returns to an address. Like libgcc's unwinder it goes by
// the instructions, which call rt_sigreturn, since a stripped libc has no symbol there.
func isTrampoline(thread procmem.Thread, address ib.Addr) bool {
	var want string
	switch runtime.GOARCH {
	case "amd64": // libc's __restore_rt: mov $15, %rax; syscall
		want = "\x48\xc7\xc0\x0f\x00\x00\x00" + "\x0f\x05"
	case "arm64": // the vdso's __kernel_rt_sigreturn: mov x8, #139; svc #0
		want = "\x68\x11\x80\xd2" + "\x01\x00\x00\xd4"
	default:
		return false
	}
	code := make([]byte, len(want))
	err := thread.Read(code, address)
	return err == nil && string(code) == want
}
