//go:build linux

package kernel

// This file lets containers start inside a fabric. A process in one is under the same filter as any other, so
// it finds its host's files at their usual paths, whatever is mounted there. But the runtime must first be
// able to bind-mount those files, and the loader must find what LD_PRELOAD names.

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// withoutOtherRoot shortens a path that leads to a host's files through another mount of the machine's
// /dev or /sys, such as /oldroot/dev/infiniband. It returns any other as it is.
func withoutOtherRoot(t procmem.Thread, name string) string {
	for top, start := range map[string]string{"/dev": "/dev/infiniband", "/sys": "/sys/class/infiniband"} {
		if at := strings.Index(name, start); at > 0 && t.SeesFileAt(name[:at]+top, top) {
			return name[at:]
		}
	}
	return name
}

// isForMounting reports whether a call is one by which a runtime names the source of a bind mount.
func isForMounting(call *seccomp.Call, t target) bool {
	if call.Op == seccomp.Open || call.Op == seccomp.OpenHow {
		flags, err := openFlags(call)
		return err == nil && flags&unix.O_PATH != 0 && t.inOtherRoot
	}
	return call.Op == seccomp.Bind || call.Op == seccomp.OpenTree
}

// mountStandIn has such a call go on with a file that the kernel has too, and that gives nothing away.
func mountStandIn(call *seccomp.Call, given string, t target) {
	standIn := os.DevNull
	if t.isDir() {
		standIn = "/sys/class"
	}
	if root, found := strings.CutSuffix(strings.TrimSuffix(given, "/"), t.name); found {
		standIn = root + standIn
	}
	observe := call.Thread.Descriptors
	if call.Op == seccomp.Bind {
		observe = call.Thread.Mounts
	}
	before := observe()
	isDone := func() bool { return !slices.Equal(observe(), before) }
	if err := continueWithAlias(call, given, standIn, isDone); err != nil {
		call.Return(0, err)
	}
}

// glibcLoader is a part of that file's path.
const glibcLoader = "/ld-linux"

// servedAsLibrary answers a loader that could not load a preloaded library: one in a container that lacks it,
// or musl's. The machine's own glibc gets the library, and any other loader an empty one.
func (k *Kernel) servedAsLibrary(call *seccomp.Call, name string) bool {
	if call.Op != seccomp.Open || !path.IsAbs(name) || !preload.IsLibrary(name) {
		return false
	}
	const flagsOfGlibc = unix.O_RDONLY | unix.O_CLOEXEC // which saves a look at every new process's mappings
	isMusl := call.Args[2].Int() != flagsOfGlibc &&
		mappedFile(call.Thread, glibcLoader) == "" && mappedFile(call.Thread, "musl") != ""
	isOutOfReach := unix.Access(call.Thread.InRoot(name), unix.F_OK) != nil && unix.Access(name, unix.F_OK) == nil
	if !isMusl && !isOutOfReach {
		return false
	}
	loader := mappedFile(call.Thread, glibcLoader)
	var fd int
	var err error
	if slices.Contains(k.Libraries, name) && loader != "" && call.Thread.SeesSameFile(loader) {
		fd, err = unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	} else {
		fd, err = snapshot(string(preload.Empty()))
	}
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	call.Return(call.AddFD(fd, call.Args[2].Int()))
	return true
}

// mappedFile returns the path of a file that a thread has mapped, by a part of it, or "".
func mappedFile(t procmem.Thread, part string) string {
	mappings, _ := t.Mappings() // one that has gone loads nothing
	for _, m := range mappings {
		if strings.Contains(m.Path, part) {
			return m.Path
		}
	}
	return ""
}
