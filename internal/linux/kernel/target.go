//go:build linux

package kernel

// This file finds what a path leads to.

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
)

// targetKind says what a path leads to.
type targetKind uint8

const (
	machineFile     targetKind = iota // anything of the machine's
	sharedDirectory                   // a directory of the machine's, in which the host has entries too
	directory
	symbolicLink
	attribute
	hostFile // the host's version of one of the machine's files
	charDevice
	controlSocket
	machineSocket
)

// target is what a path leads to.
type target struct {
	kind targetKind
	host *device.Host
	name string // what the caller has called it, for messages
	path string // without links
	// indirect says that the kernel cannot follow the caller's own path to it.
	indirect bool
	// inOtherRoot says that this path leads through another mount of /dev or /sys.
	inOtherRoot bool

	entries  map[string]sysfs.Node // of a directory
	device   *sysfs.Device
	text     string             // the contents of a file, or where a link leads
	size     int64              // that stat reports for a file
	set      func(string) error // nil unless it can be written
	netAdmin bool               // that needs CAP_NET_ADMIN
}

func (t target) isDir() bool { return t.kind == directory || t.kind == sharedDirectory }

// isMachines reports whether the machine has the file.
func (t target) isMachines() bool { return t.kind == machineFile || t.kind == sharedDirectory }

// isServed reports whether Verbena has to answer every call on the path.
func (t target) isServed() bool { return t.indirect || !t.isMachines() }

// absolutePath puts a thread's directory before a relative path.
func absolutePath(t procmem.Thread, dir int, name string) (absolute string, found bool) {
	if rest, found := strings.CutPrefix(name, "/proc/self/cwd/"); found {
		dir, name = unix.AT_FDCWD, "./"+rest
	}
	if path.IsAbs(name) {
		return name, true
	}
	start, err := t.FDPath(dir)
	return start + "/" + name, err == nil && path.IsAbs(start)
}

// find returns what a call's path leads to. The machine's symbolic links are followed only where they
// would lead to its own adapter.
func (k *Kernel) find(call *seccomp.Call, dir int, given string) (t target, err error) {
	name, found := absolutePath(call.Thread, dir, given)
	if given == "" || !found {
		return t, nil
	}
	name, backed := k.backing.Translate(name)
	follow := followsLastLink(call)
	if backed || sysfs.MayConcern(name) {
		usual := withoutOtherRoot(call.Thread, name)
		t, err = k.lookUp(k.hostOf(call.Thread), usual, follow)
		t.indirect = t.indirect || backed
		t.inOtherRoot = usual != name
	}
	if t.indirect {
		name = t.path
	}
	if err == nil && t.kind == machineFile && k.realDirs != nil {
		reserved, leadsThere := followLinks(name, follow, k.realDirs.linksOf(call.Thread), k.isReserved)
		if leadsThere {
			t, err = k.lookUp(k.hostOf(call.Thread), reserved, follow)
			t.indirect = true
		}
	}
	switch {
	case err != nil:
	case t.kind == sharedDirectory && unix.Access(call.Thread.InRoot(t.path), unix.F_OK) != nil:
		t.kind = directory
	case t.kind == machineFile && t.indirect && !describesHardware(t.path):
		err = unix.ENOENT
	}
	return t, err
}

// isReserved reports whether the machine's own file at a clean path is to stay out of sight.
func (k *Kernel) isReserved(name string) bool {
	return sysfs.Reserved(name) || k.Namespaces != nil && strings.HasPrefix(name+"/", "/sys/class/net/")
}

// describesHardware reports whether one of the machine's files is in the parts of sysfs that every user may
// look through. No other can be reached from a host's own files: Verbena may have more privilege than the caller.
func describesHardware(name string) bool {
	isBelow := func(dir string) bool { return strings.HasPrefix(name, "/sys/"+dir+"/") }
	return slices.ContainsFunc([]string{"bus", "class", "dev", "devices", "module"}, isBelow)
}

// lookUp finds an absolute path among a host's files.
func (k *Kernel) lookUp(host *device.Host, name string, followLast bool) (t target, err error) {
	clean := path.Clean(name)
	t = target{host: host, name: clean, path: clean, size: attributeSize}
	net := k.Cluster.Net
	net.Lock()
	defer net.Unlock()
	switch t.path {
	case RegistryPath:
		t.kind = attribute
		t.text = k.registry(host)
	case ControlPath:
		t.kind = controlSocket
	case MachineSocketPath:
		t.kind = machineSocket
	default:
		var found sysfs.Found
		found, err = k.filesOf(host).Lookup(name, followLast)
		t.fill(found)
	}
	return t, err
}

// filesOf returns a host's tree of files. It needs the Loop held.
func (k *Kernel) filesOf(host *device.Host) sysfs.Host {
	return sysfs.Host{Host: host, Space: k.Namespaces.Space(host)}
}

// fill takes from a node all that is needed of it. It needs the Loop held.
func (t *target) fill(found sysfs.Found) {
	t.path = found.Path
	t.indirect = found.Entered
	switch node := found.Node.(type) {
	case sysfs.SharedDir:
		t.kind = sharedDirectory
		t.entries = node()
	case sysfs.Dir:
		t.kind = directory
		t.entries = node()
	case sysfs.Link:
		t.kind = symbolicLink
		t.text = node.From(path.Dir(t.path))
	case sysfs.WritableFile:
		t.kind = attribute
		t.set = node.Set
		t.netAdmin = node.NetAdmin
		if node.File != nil {
			t.text = node.File() + "\n"
		}
	case sysfs.File:
		t.kind = attribute
		t.text = node() + "\n"
	case sysfs.Bytes:
		t.kind = attribute
		t.text = string(node())
		t.size = int64(len(t.text))
	case *sysfs.Device:
		t.kind = charDevice
		t.device = node
	}
}

// realPath returns the path of the directory that backs a host's own, or else of the machine's file as a
// thread sees it. Making directories is slow, so the Loop must not be held.
func (k *Kernel) realPath(thread procmem.Thread, t target) (string, error) {
	if t.isMachines() {
		return thread.InRoot(t.path), nil
	}
	return k.backing.Dir(t.host.Name, t.path, t.entries)
}
