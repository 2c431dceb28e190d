//go:build linux

package kernel

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// attributeSize is the size that sysfs reports for every attribute, and the most that it takes in
// one write.
const attributeSize = 4096

// writableAttribute is an open sysfs attribute that can be written. It is a memory file, to which
// the program appends. A shell writes through a copy of the descriptor that no filter can know, so
// writes are not caught. Instead inotify reports them, and they are applied before the program's
// next call on a path. The preloaded library asks how they have ended. For a program without it, a
// refusal shows only among the causes.
type writableAttribute struct {
	kernel  *Kernel
	set     func(value string) error
	fd      int // Verbena's own descriptor of the file
	applied int // the offset of the next write
	watch   closewatch.Watch
	id      procmem.FileID
	refusal unix.Errno // of the last write, until the library has asked
}

// openAttributes are the writable ones that programs have open.
type openAttributes struct {
	byFile map[procmem.FileID]*writableAttribute // under the Loop
	count  atomic.Int32                          // of those, for a look without the Loop
}

func (o *openAttributes) add(a *writableAttribute) {
	if o.byFile == nil {
		o.byFile = map[procmem.FileID]*writableAttribute{}
	}
	o.byFile[a.id] = a
	o.count.Store(int32(len(o.byFile)))
}

func (o *openAttributes) remove(a *writableAttribute) {
	delete(o.byFile, a.id)
	o.count.Store(int32(len(o.byFile)))
}

// openWritableAttribute returns a descriptor whose reads give text, and whose writes go to set.
func (k *Kernel) openWritableAttribute(text string, set func(string) error) (int, error) {
	own, err := unix.MemfdCreate("verbena-sysfs", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	id, err := procmem.IDOf(own)
	if err := errors.Join(err, seccomp.Mark(own, seccomp.KindAttribute)); err != nil {
		return 0, errors.Join(err, unix.Close(own))
	}
	path := procmem.PathOf(own)
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_APPEND|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, errors.Join(err, unix.Close(own))
	}
	a := &writableAttribute{kernel: k, set: set, fd: own, id: id}
	a.applied, _ = unix.Write(own, []byte(text))
	k.Cluster.Net.Do(func() {
		a.watch, err = k.CloseWatcher.AddWithWrites(path, a.changed)
		if err == nil {
			k.attributes.add(a)
		}
	})
	if err != nil {
		return 0, errors.Join(err, unix.Close(own), unix.Close(fd))
	}
	return fd, nil
}

// changed runs under the Loop after a write, or after the last close.
func (a *writableAttribute) changed(closed bool) {
	k := a.kernel
	value := make([]byte, attributeSize)
	if n, _ := unix.Pread(a.fd, value, int64(a.applied)); n > 0 {
		a.applied += n
		if err := a.set(string(value[:n])); err != nil {
			a.refusal = errnoOfRefusal(err)
			k.Cluster.Net.Causes.Addf("a write to sysfs was refused: %v", err)
		}
	}
	if closed {
		k.attributes.remove(a)
		k.CloseWatcher.Remove(a.watch)
		_ = unix.Close(a.fd) // it is only memory
	}
}

// errnoOfRefusal gives EINVAL for an error without an errno, which is a value that does not parse.
func errnoOfRefusal(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EINVAL
}

// takeError returns the errno of a refused write only once, and otherwise 0. It needs the Loop held.
func (a *writableAttribute) takeError() unix.Errno {
	errno := a.refusal
	a.refusal = 0
	return errno
}

// applyAttributeWrites applies the writes that inotify has yet to report.
func (k *Kernel) applyAttributeWrites() {
	if k.attributes.count.Load() > 0 {
		k.Cluster.Net.Do(k.CloseWatcher.Reap)
	}
}
