//go:build linux

package kernel

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/privilege"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
	"github.com/verbena-ib/verbena/internal/linux/umad"
)

// open answers an open of a served path.
func (k *Kernel) open(call *seccomp.Call, t target) {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	flags, err := openFlags(call)
	switch {
	case err != nil:
		call.Return(0, err)
	case flags&exclusive == exclusive:
		call.Return(0, unix.EEXIST)
	case t.kind == charDevice && flags&unix.O_DIRECTORY == 0:
		k.Cluster.Net.Do(func() { k.openDevice(call, t.host, t.device, flags) })
	default:
		number, err := k.openFile(call, t, flags)
		if errors.Is(err, unix.EMFILE) {
			err = k.refused(call.Thread, "could not open "+t.name, err)
		}
		call.Return(number, err)
	}
}

// openFlags returns the flags of a seccomp.Open or OpenHow.
func openFlags(call *seccomp.Call) (int, error) {
	if call.Op == seccomp.Open {
		return call.Args[2].Int(), nil
	}
	var flags int32 // the low half of the first field of struct open_how
	if copyIn(call, call.Args[2], &flags) != nil {
		return 0, unix.EFAULT
	}
	return int(flags), nil
}

// openDevice answers an open in /dev/infiniband. It needs the Loop held.
func (k *Kernel) openDevice(call *seccomp.Call, host *device.Host, d *sysfs.Device, flags int) {
	port := k.Cluster.MAD.Port(d.Port)
	switch {
	case d.Kind == sysfs.Uverbs:
		call.Return(k.openUverbs(call, d.Adapter, flags))
	case d.Kind == sysfs.CM:
		k.charDevs.Open(call, seccomp.KindCharDev, d.Number, flags, k.cm.Opener(k.Cluster.ByAddress(host)))
	case port == nil: // it has just been removed
		call.Return(0, unix.ENXIO)
	case d.Kind == sysfs.Umad:
		k.charDevs.Open(call, seccomp.KindUmad, d.Number, flags, umad.Opener(d.Adapter, port))
	default:
		k.charDevs.Open(call, seccomp.KindCharDev, d.Number, flags, umad.ISSMOpener(port))
	}
}

func (k *Kernel) openUverbs(call *seccomp.Call, adapter *device.Device, flags int) (int, error) {
	number, err := k.Uverbs.Open(call, adapter, flags)
	if err != nil {
		err = call.Thread.Explain(err)
		pid, _ := call.Thread.PID() // one that has gone is not waiting for a reason
		k.Cluster.Net.Causes.Addf("pid %d could not open %v: %v", pid, adapter, err)
	}
	k.checkFileSizeLimit(call.Thread)
	return number, err
}

// checkFileSizeLimit gives a cause to a process that the provider's doorbell, a write far into
// a sparse file, is about to end. It needs the Loop held.
func (k *Kernel) checkFileSizeLimit(t procmem.Thread) {
	var limit unix.Rlimit
	err := unix.Prlimit(int(t), unix.RLIMIT_FSIZE, nil, &limit)
	if err == nil && limit.Cur <= uint64(rxe.Windows*rxe.WindowSize) {
		k.Cluster.Net.Causes.Addf("thread %d will get SIGXFSZ when it posts a send: its files may have "+
			"only %d bytes (ulimit -f), and queues live in a large sparse one", t, limit.Cur)
	}
}

// openFile opens anything but a device, and returns its number in the caller.
func (k *Kernel) openFile(call *seccomp.Call, t target, flags int) (number int, err error) {
	writes := flags&unix.O_ACCMODE != unix.O_RDONLY
	var fd int
	switch {
	case t.isDir() && writes:
		return 0, unix.EISDIR
	case t.isDir():
		fd, err = k.openServedDir(call, t)
	case t.kind == machineFile && !writes:
		fd, err = openPublic(call.Thread.InRoot(t.path), flags)
	case flags&unix.O_DIRECTORY != 0:
		return 0, unix.ENOTDIR
	case t.kind == symbolicLink: // with O_PATH too, since Linux hands no such descriptor to another process
		return 0, unix.ELOOP
	case t.kind == controlSocket:
		fd, err = k.openControl()
	case t.kind == machineSocket:
		fd, err = NewMachineSocket()
	case writes && t.netAdmin && !privilege.NetAdmin().HeldBy(call.Thread):
		refusal := privilege.NetAdmin().Require(call.Thread, "open", unix.EACCES, "changing an interface")
		return 0, k.refused(call.Thread, "could not write "+t.name, refusal)
	case writes && t.set != nil:
		fd, err = k.openWritableAttribute(t.text, t.set)
	case writes:
		readOnly := cause.Refuse("open", unix.EACCES, "it is read-only")
		return 0, k.refused(call.Thread, "could not write "+t.name, readOnly)
	case k.inodes.has(t):
		fd, err = k.inodes.open(t)
	default:
		fd, err = k.snapshots.open(t.text)
	}
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return call.AddFD(fd, flags)
}

func (k *Kernel) openServedDir(call *seccomp.Call, t target) (int, error) {
	dir, err := k.realPath(call.Thread, t)
	if err != nil {
		return 0, err
	}
	return openDir(dir)
}

// openPublic opens one of the machine's files for reading, if every user may.
func openPublic(name string, flags int) (int, error) {
	var st unix.Stat_t
	if err := unix.Stat(name, &st); err != nil {
		return 0, err
	}
	if err := checkAccess(unix.R_OK, st.Mode); err != nil {
		return 0, err
	}
	return unix.Open(name, flags&(unix.O_DIRECTORY|unix.O_NOFOLLOW)|unix.O_CLOEXEC, 0)
}

func openDir(dir string) (int, error) {
	return unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// openControl returns the program's end of a new connection to the fabric.
func (k *Kernel) openControl() (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	_ = unix.SetNonblock(ends[0], true) // else the file costs a thread
	k.Control(os.NewFile(uintptr(ends[0]), ControlPath))
	return ends[1], nil
}

// NewMachineSocket returns a TCP socket for IPv4 in this process's network namespace.
func NewMachineSocket() (int, error) {
	return unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}
