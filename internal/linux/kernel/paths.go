//go:build linux

package kernel

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
)

// target is what a served path leads to. It is a directory, a device or the control socket if one
// of those fields is set, and otherwise a regular file.
type target struct {
	host    *device.Host
	path    string
	dir     string // the real directory that backs it
	device  *sysfs.Device
	control bool
	text    string             // the contents of a regular file
	set     func(string) error // nil unless that can be written

	isHostFile bool // it is the host's version of one of the machine's files
}

// onPath answers a call whose first two arguments are a directory and a path.
func (k *Kernel) onPath(call *seccomp.Call) {
	given, err := call.Thread.ReadString(call.Args[1].Addr())
	if err != nil {
		k.onUnreadablePath(call, err)
		return
	}
	if isFstat(call, given) {
		k.onDevice(call)
		return
	}
	if k.servedAsHostFile(call, given) {
		return
	}
	k.applyAttributeWrites()
	name, ours := k.resolve(call, call.Args[0].Int(), given)
	if !ours && call.Op == seccomp.Relink {
		given, _ = call.Thread.ReadString(call.Args[3].Addr()) // if it cannot be read, it is not ours
		name, ours = k.resolve(call, call.Args[2].Int(), given)
	}
	if !ours {
		call.Continue()
		return
	}
	t, err := k.find(k.hostOf(call.Thread), name)
	needsDir := call.Op == seccomp.Chdir || strings.HasSuffix(given, "/")
	if err == nil && needsDir && t.dir == "" {
		err = unix.ENOTDIR
	}
	switch {
	case errors.Is(err, unix.EMFILE):
		call.Return(0, k.refused(call.Thread, "could not look up "+name, err))
	case err != nil:
		call.Return(0, err)
	case call.Op == seccomp.Chdir:
		k.chdirs.serve(call, given, t.dir)
	default:
		k.answer(call, t)
	}
}

// answer answers a call on a path, other than a chdir.
func (k *Kernel) answer(call *seccomp.Call, t target) {
	if call.Op == seccomp.Open || call.Op == seccomp.OpenHow {
		k.open(call, t)
	} else {
		call.Return(0, k.serve(call, t))
	}
}

// absolutePath puts a thread's directory before a relative path.
func absolutePath(t procmem.Thread, dir int, name string) (absolute string, found bool) {
	if path.IsAbs(name) {
		return name, true
	}
	start, err := t.FDPath(dir)
	return start + "/" + name, err == nil && path.IsAbs(start)
}

// isFstat reports whether a call with a path is really a stat of its first argument.
func isFstat(call *seccomp.Call, given string) bool {
	isStat := call.Op == seccomp.Stat || call.Op == seccomp.Statx
	return isStat && given == "" && call.AtFlags()&unix.AT_EMPTY_PATH != 0
}

// onUnreadablePath answers a call whose path cannot be read. If the pointer is bad, the kernel
// gives the same error. But a path that the preloaded library knows to be served must not reach it.
func (k *Kernel) onUnreadablePath(call *seccomp.Call, err error) {
	if call.FromLibrary && errors.Is(err, unix.EPERM) {
		call.Return(0, k.refused(call.Thread, "finds no device", err))
	} else {
		call.Continue()
	}
}

// mayBeServed reports whether a path has one of the words that every served path has.
func mayBeServed(name string) bool {
	return strings.Contains(name, "infiniband") ||
		strings.Contains(name, "rdma_cm") ||
		strings.Contains(name, "class/net")
}

// resolve returns the absolute path that a call means, and whether to serve it. Symbolic links
// are followed into served directories only where they would lead to the machine's own adapter.
func (k *Kernel) resolve(call *seccomp.Call, dir int, name string) (clean string, ours bool) {
	relative := !path.IsAbs(name)
	// A relative path may start in a backing directory, once there is one.
	worthResolving := k.realDirs != nil || mayBeServed(name) || relative && k.backing.InUse()
	if name == "" || !worthResolving {
		return "", false
	}
	if relative {
		start, err := call.Thread.FDPath(dir)
		if err != nil || !path.IsAbs(start) {
			return "", false
		}
		name = start + "/" + name
	}
	name, backed := k.backing.Translate(name)
	clean = path.Clean(name)
	if backed || k.served(clean) || k.served(name) {
		return clean, true
	}
	if k.realDirs != nil {
		return followLinks(name, followsLastLink(call), k.realDirs.linksOf(call.Thread), k.served)
	}
	return "", false
}

func (k *Kernel) served(name string) bool { return sysfs.Served(name, k.Namespaces != nil) }

// find looks a path up. From a served directory, .. leads to the real ones above
// it and no further, and never to what holds the backing directories.
func (k *Kernel) find(host *device.Host, name string) (target, error) {
	t := target{host: host, path: name}
	switch name {
	case RegistryPath:
		k.Cluster.Net.Do(func() { t.text = k.registry(host) })
		return t, nil
	case ControlPath:
		t.control = true
		return t, nil
	case "/", "/dev", "/sys", "/sys/class", "/sys/class/misc":
		t.dir = name
		return t, nil
	}
	var listing map[string]sysfs.Node
	var err error
	k.Cluster.Net.Do(func() {
		listing, err = t.lookUp(sysfs.Host{Host: host, Space: k.Namespaces.Space(host)})
	})
	if listing != nil { // making files is slow, so it is done without the Loop
		t.dir, err = k.backing.Dir(host.Name, name, listing)
	}
	return t, err
}

// lookUp fills in the target from sysfs or, for a directory, returns its entries. It needs the
// Loop held.
func (t *target) lookUp(tree sysfs.Host) (listing map[string]sysfs.Node, err error) {
	node, err := tree.Lookup(t.path)
	switch node := node.(type) {
	case sysfs.Dir:
		listing = node()
	case sysfs.WritableFile:
		t.set = node.Set
		if node.File != nil {
			t.text = node.File() + "\n"
		}
	case sysfs.File:
		t.text = node() + "\n"
	case *sysfs.Device:
		t.device = node
	}
	return listing, err
}

// serve answers a call on a path that is neither an open nor a chdir.
func (k *Kernel) serve(call *seccomp.Call, t target) error {
	switch call.Op {
	case seccomp.Readlink: // nothing that is served is a link
		return unix.EINVAL
	case seccomp.GetXattr:
		return unix.ENODATA
	case seccomp.ListXattr: // the list is empty
		return nil
	case seccomp.Change, seccomp.Relink:
		return unix.EPERM
	default:
	}
	st, err := t.stat()
	if err != nil {
		return err
	}
	if call.Op == seccomp.Access {
		return checkAccess(uint32(call.Args[2]), st.Mode)
	}
	if st.Mode&unix.S_IFMT == unix.S_IFREG {
		k.inodes.pin(t, &st)
	}
	return answerStat(call, st)
}

// checkAccess grants every caller, even root, just what a mode grants to others.
func checkAccess(wanted, mode uint32) error {
	if wanted&^mode&unix.S_IRWXO != 0 {
		return unix.EACCES
	}
	return nil
}
