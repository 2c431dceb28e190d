//go:build linux

package kernel

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
	"github.com/verbena-ib/verbena/internal/linux/trap"
)

// target is what a served path leads to. At most one of dir, device and control is set.
type target struct {
	host    *access.Host
	dir     string // a real directory
	device  *sysfs.Device
	control bool
	line    string             // otherwise, a file with this line
	set     func(string) error // if that can be written
}

func (k *Kernel) onPath(call *trap.Call) {
	if (call.Op == trap.Stat || call.Op == trap.Statx) && statFlags(call)&unix.AT_EMPTY_PATH != 0 {
		k.onDevice(call)
		return
	}
	k.catchUp()
	given, err := call.Thread.ReadString(call.Args[1].Addr())
	if err != nil {
		call.Continue() // to the same error
		return
	}
	name, ours := k.resolve(call, given)
	if !ours {
		call.Continue()
		return
	}
	t, err := k.find(k.hostOf(call.Thread), name)
	if err == nil && t.dir == "" && (call.Op == trap.Chdir || strings.HasSuffix(given, "/")) {
		err = unix.ENOTDIR
	}
	switch {
	case err != nil:
		call.Return(0, err)
	case call.Op == trap.Chdir:
		chdir(call, given, t.dir)
	case call.Op == trap.Open || call.Op == trap.OpenHow:
		k.open(call, t)
	default:
		call.Return(0, serve(call, t))
	}
}

// resolve returns the absolute path that a call means, and whether to serve it.
// Symbolic links are not followed into served directories.
func (k *Kernel) resolve(call *trap.Call, name string) (clean string, ours bool) {
	relative := !path.IsAbs(name)
	if name == "" || !strings.Contains(name, "infiniband") && !strings.Contains(name, "rdma_cm") && !strings.Contains(name, "class/net") && (!relative || !k.backing.InUse()) {
		return "", false
	}
	if relative {
		dir, err := call.Thread.Dir(call.Args[0].Int())
		if err != nil || !path.IsAbs(dir) {
			return "", false
		}
		name = dir + "/" + name
	}
	name, backed := k.backing.Translate(name)
	clean = path.Clean(name)
	return clean, backed || sysfs.Served(clean, k.Namespaces != nil) || sysfs.Served(name, k.Namespaces != nil)
}

// find looks a path up. From a served directory, .. leads to the real ones above
// it and no further, and never to what holds the backing directories.
func (k *Kernel) find(host *access.Host, name string) (t target, err error) {
	switch t.host = host; {
	case name == RegistryPath:
		k.Cluster.Net.Do(func() { t.line = k.registry(host) })
		return t, nil
	case name == ControlPath:
		return target{control: true}, nil
	case slices.Contains([]string{"/", "/dev", "/sys", "/sys/class", "/sys/class/misc"}, name):
		return target{dir: name}, nil
	}
	var listing map[string]sysfs.Node
	k.Cluster.Net.Do(func() {
		var node sysfs.Node
		switch node, err = (sysfs.Host{Host: host, Space: k.Namespaces.Space(host)}).Lookup(name); node := node.(type) {
		case sysfs.Dir:
			listing = node()
		case sysfs.Setting:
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

func serve(call *trap.Call, t target) error {
	switch call.Op {
	case trap.Readlink:
		return unix.EINVAL
	case trap.GetXattr:
		return unix.ENODATA
	case trap.ListXattr:
		return nil
	default:
	}
	st, err := t.stat()
	switch {
	case err != nil:
		return err
	case call.Op != trap.Access:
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
