//go:build linux

package kernel

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
)

// target is what a served path leads to. At most one of dir, device and control is set.
type target struct {
	host    *device.Host
	path    string
	dir     string // a real directory
	device  *sysfs.Device
	control bool
	line    string             // otherwise, a file with this line
	set     func(string) error // if that can be written
}

func (k *Kernel) onPath(call *seccomp.Call) {
	given, err := call.Thread.ReadString(call.Args[1].Addr())
	if err != nil {
		k.onUnreadablePath(call, err)
		return
	}
	if given == "" && (call.Op == seccomp.Stat || call.Op == seccomp.Statx) && call.AtFlags()&unix.AT_EMPTY_PATH != 0 {
		k.onDevice(call)
		return
	}
	k.applyAttributeWrites()
	name, ours := k.resolve(call, call.Args[0].Int(), given)
	if !ours && call.Op == seccomp.Relink {
		given, _ = call.Thread.ReadString(call.Args[3].Addr()) // no path is not ours either
		name, ours = k.resolve(call, call.Args[2].Int(), given)
	}
	if !ours {
		call.Continue()
		return
	}
	t, err := k.find(k.hostOf(call.Thread), name)
	if err == nil && t.dir == "" && (call.Op == seccomp.Chdir || strings.HasSuffix(given, "/")) {
		err = unix.ENOTDIR
	}
	switch {
	case errors.Is(err, unix.EMFILE):
		call.Return(0, k.refused(call.Thread, "could not look up "+name, err))
	case err != nil:
		call.Return(0, err)
	case call.Op == seccomp.Chdir:
		k.chdirs.serve(call, given, t.dir)
	case call.Op == seccomp.Open || call.Op == seccomp.OpenHow:
		k.open(call, t)
	default:
		call.Return(0, k.serve(call, t))
	}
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
	return strings.Contains(name, "infiniband") || strings.Contains(name, "rdma_cm") || strings.Contains(name, "class/net")
}

// resolve returns the absolute path that a call means, and whether to serve it. Symbolic links
// are followed into served directories only where they would lead to the machine's own adapter.
func (k *Kernel) resolve(call *seccomp.Call, dir int, name string) (clean string, ours bool) {
	relative := !path.IsAbs(name)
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
func (k *Kernel) find(host *device.Host, name string) (t target, err error) {
	t = target{host: host, path: name}
	switch {
	case name == RegistryPath:
		k.Cluster.Net.Do(func() { t.line = k.registry(host) })
		return t, nil
	case name == ControlPath:
		t.control = true
		return t, nil
	case slices.Contains([]string{"/", "/dev", "/sys", "/sys/class", "/sys/class/misc"}, name):
		t.dir = name
		return t, nil
	}
	var listing map[string]sysfs.Node
	k.Cluster.Net.Do(func() {
		var node sysfs.Node
		switch node, err = (sysfs.Host{Host: host, Space: k.Namespaces.Space(host)}).Lookup(name); node := node.(type) {
		case sysfs.Dir:
			listing = node()
		case sysfs.WritableFile:
			if t.set = node.Set; node.File != nil {
				t.line = node.File() + "\n"
			}
		case sysfs.File:
			t.line = node() + "\n"
		case *sysfs.Device:
			t.device = node
		}
	})
	if listing != nil {
		t.dir, err = k.backing.Dir(host.Name, name, listing)
	}
	return t, err
}

// serve answers a call on a path that is neither an open nor a chdir.
func (k *Kernel) serve(call *seccomp.Call, t target) error {
	switch call.Op {
	case seccomp.Readlink:
		return unix.EINVAL
	case seccomp.GetXattr:
		return unix.ENODATA
	case seccomp.ListXattr:
		return nil
	case seccomp.Change, seccomp.Relink:
		return unix.EPERM
	default:
	}
	st, err := t.stat()
	switch {
	case err != nil:
		return err
	case call.Op != seccomp.Access:
		if st.Mode&unix.S_IFMT == unix.S_IFREG {
			k.inodes.pin(t, &st)
		}
		return answerStat(call, st)
	case uint32(call.Args[2])&^st.Mode&0o7 != 0:
		return unix.EACCES
	}
	return nil
}

func (t target) stat() (st unix.Stat_t, err error) {
	switch {
	case t.dir != "":
		err = unix.Stat(t.dir, &st)
	case t.device != nil:
		st = deviceStat(t.device.Number)
	case t.control:
		st = servedStat(unix.S_IFSOCK | 0o666)
	default:
		st = servedStat(unix.S_IFREG | 0o444)
		if t.set != nil {
			st.Mode |= 0o222
		}
		st.Size = 4096 // as all of sysfs says
	}
	return st, err
}
