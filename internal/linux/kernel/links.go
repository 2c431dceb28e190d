//go:build linux

package kernel

// This file follows symbolic links. On a machine that has an adapter of its own, one that the
// kernel followed could lead to that adapter's files.

import (
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// linkReader returns the target of the symbolic link at an absolute path, if there is one.
type linkReader func(name string) (target string, isLink bool)

// realDirs names the machine's directories that hold its adapter's files, by their identity.
type realDirs map[procmem.FileID]string

// findRealDirs returns nil on a machine that has no adapter of its own.
func findRealDirs() realDirs {
	if !seccomp.MachineHasAdapter() {
		return nil
	}
	dirs := realDirs{}
	for _, name := range append(seccomp.AdapterDirs(), "/sys/class", "/sys/devices") {
		var st unix.Stat_t
		if unix.Stat(name, &st) == nil {
			dirs[procmem.FileID{Device: st.Dev, Inode: st.Ino}] = name
		}
	}
	return dirs
}

// linksOf reads links as a thread sees them. A bind mount of one of the directories counts as a
// link to it.
func (dirs realDirs) linksOf(t procmem.Thread) linkReader {
	return func(name string) (string, bool) {
		if name == "/proc/self" || name == "/proc/thread-self" {
			return fmt.Sprint(t), true
		}
		view := fmt.Sprintf("/proc/%d/root", t)
		if strings.HasPrefix(name, "/proc/") { // its processes may have other ids there
			view = ""
		}
		var st unix.Stat_t
		if unix.Lstat(view+name, &st) != nil {
			return "", false
		}
		if st.Mode&unix.S_IFMT == unix.S_IFLNK {
			target, err := os.Readlink(view + name)
			return target, err == nil
		}
		original, found := dirs[procmem.FileID{Device: st.Dev, Inode: st.Ino}]
		return original, found && original != name
	}
}

// followsLastLink reports whether a call on a symbolic link is meant for its target.
func followsLastLink(call *seccomp.Call) bool {
	if call.Op == seccomp.Open || call.Op == seccomp.OpenHow {
		flags, _ := openFlags(call) // the kernel refuses them too
		return flags&unix.O_NOFOLLOW == 0
	}
	return call.AtFlags()&unix.AT_SYMLINK_NOFOLLOW == 0
}

// followLinks walks an absolute path as the kernel would. If the walk enters a served
// directory, it returns the served path that the rest of it leads to.
func followLinks(name string, followLast bool, readLink linkReader, served func(string) bool) (string, bool) {
	const maxLinks = 40 // MAXSYMLINKS
	at := "/"           // where the walk has got to
	rest := name
	for links := 0; rest != "" && links <= maxLinks; {
		part, after, more := strings.Cut(rest, "/")
		next := path.Join(at, part)
		if served(next) {
			return path.Join(next, after), true
		}
		var target string
		isLink := false
		if part != "" && (more || followLast) {
			target, isLink = readLink(next)
		}
		if !isLink {
			at = next
			rest = after
			continue
		}
		links++
		rest = target
		if more {
			rest += "/" + after
		}
		if path.IsAbs(target) {
			at = "/"
		}
	}
	return "", false
}
