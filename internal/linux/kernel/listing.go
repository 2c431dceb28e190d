//go:build linux

package kernel

// This file adds a host's entries to the listings of the machine's own directories, such as /sys/class.
//
// A program gets the real directory, so all else that it does there is the kernel's business. But it gets
// it at a reserved number, where getdents64 is caught. Verbena answers the first such call, with the
// host's entries, and leaves the following ones to the kernel.

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
)

// openListing is a descriptor of a process.
type openListing struct{ pid, fd int }

// listings has the listings that have been begun and not yet handed to the kernel, each with the name of
// the last entry that it has been given.
type listings map[openListing]string

// maxListings bounds those that programs have abandoned.
const maxListings = 4096

// addedNames returns, in order, the names that a host has in a shared directory and the machine lacks.
func addedNames(t procmem.Thread, dir string, entries map[string]sysfs.Node) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(name string) bool {
		return unix.Lstat(t.InRoot(path.Join(dir, name)), new(unix.Stat_t)) == nil
	})
}

// opensForListing reports whether a call opens a directory in a way that can be listed.
func opensForListing(call *seccomp.Call) (flags int, can bool) {
	if call.Op != seccomp.Open && call.Op != seccomp.OpenHow {
		return 0, false
	}
	flags, err := openFlags(call)
	return flags, err == nil && flags&(unix.O_ACCMODE|unix.O_PATH|unix.O_CREAT) == unix.O_RDONLY
}

// servedAsListing answers an open of a shared directory in which the host has entries. A program that has
// no reserved number free gets the machine's entries alone.
func (k *Kernel) servedAsListing(call *seccomp.Call, t target) bool {
	flags, can := opensForListing(call)
	if !can || len(addedNames(call.Thread, t.path, t.entries)) == 0 {
		return false
	}
	fd, err := openDir(call.Thread.InRoot(t.path))
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	call.FromLibrary = false // it cannot mark libc's getdents64
	number, err := call.AddFDIn(fd, call.FDRanges().CharDevs, flags)
	if err != nil {
		return false
	}
	pid, _ := call.Thread.PID() // one that has gone lists nothing
	delete(k.listings, openListing{pid: pid, fd: number})
	call.Return(number, nil)
	return true
}

// isListing reports whether a descriptor may be one that servedAsListing has given.
func isListing(call *seccomp.Call, fd int) bool {
	if !call.FDRanges().CharDevs.Has(fd) {
		return false
	}
	mode, _ := call.Thread.FileMode(fd) // one that is not open is of no type
	name, _ := call.Thread.FDPath(fd)
	return mode&unix.S_IFMT == unix.S_IFDIR && sysfs.MayConcern(name)
}

// onList answers a getdents64 at the start of a shared directory.
func (k *Kernel) onList(call *seccomp.Call) {
	fd := call.Args[0].Int()
	dir, _ := call.Thread.FDPath(fd) // the kernel refuses one that is not open
	pid, err := call.Thread.PID()
	if err != nil || !sysfs.MayConcern(dir) || call.Thread.Position(fd) != 0 {
		call.Continue()
		return
	}
	t, _ := k.lookUp(k.hostOf(call.Thread), dir, true) // only a shared directory has entries to add
	listing := openListing{pid: pid, fd: fd}
	last := k.listings[listing]
	names := slices.DeleteFunc(addedNames(call.Thread, dir, t.entries), func(name string) bool { return name <= last })
	delete(k.listings, listing)
	if t.kind != sharedDirectory || len(names) == 0 {
		call.Continue()
		return
	}
	var records []byte
	for _, name := range names {
		longer := appendDirent(records, dir, name, t.entries[name])
		if len(longer) > int(uint32(call.Args[2])) {
			break
		}
		records = longer
		last = name
	}
	if len(k.listings) >= maxListings {
		clear(k.listings)
	}
	switch {
	case records == nil:
		call.Return(0, unix.EINVAL)
	case call.Thread.Write(records, call.Args[1].Addr()) != nil:
		call.Return(0, unix.EFAULT)
	default:
		k.listings[listing] = last
		call.Return(len(records), nil)
	}
}

// appendDirent appends a struct linux_dirent64. Its offset is 0, where the machine's entries start.
func appendDirent(b []byte, dir, name string, node sysfs.Node) []byte {
	const headerSize, alignment = 19, 8
	size := (headerSize + len(name) + alignment) / alignment * alignment // with at least one NUL
	typ := byte(unix.DT_DIR)
	if _, isLink := node.(sysfs.Link); isLink {
		typ = unix.DT_LNK
	}
	b = binary.NativeEndian.AppendUint64(b, inodeOf(path.Join(dir, name)))
	b = binary.NativeEndian.AppendUint64(b, 0)
	b = binary.NativeEndian.AppendUint16(b, uint16(size))
	b = append(b, typ)
	b = append(b, name...)
	return append(b, make([]byte, size-headerSize-len(name))...)
}

// inodeOf returns a number that tells a served path from others, and is never 0.
func inodeOf(name string) uint64 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name)) // it never fails
	return uint64(hash.Sum32()) + 1
}
