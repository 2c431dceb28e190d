//go:build linux

package kernel

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// openWritableAttribute returns a file whose writes go to set. A shell writes through a copy
// of the descriptor that no filter can know, so writes are not caught but noticed,
// before the program's next call that is. A refusal shows only among the causes.
func (k *Kernel) openWritableAttribute(line string, set func(string) error) (int, error) {
	own, err := unix.MemfdCreate("verbena-sysfs", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	path, net := procmem.PathOf(own), k.Cluster.Net
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_APPEND|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, errors.Join(err, unix.Close(own))
	}
	taken, _ := unix.Write(own, []byte(line))
	var watch closewatch.Watch
	net.Do(func() {
		k.writableAttributes++
		watch, err = k.Closings.AddWithWrites(path, func(closed bool) {
			value := make([]byte, 4096)
			if n, _ := unix.Pread(own, value, int64(taken)); n > 0 {
				taken += n
				if err := set(string(value[:n])); err != nil {
					net.Causes.Addf("a write to sysfs was refused: %v", err)
				}
			}
			if closed {
				k.writableAttributes--
				k.Closings.Remove(watch)
				_ = unix.Close(own) // it is only memory
			}
		})
	})
	if err != nil {
		return 0, errors.Join(err, unix.Close(own), unix.Close(fd))
	}
	return fd, nil
}

// applyAttributeWrites applies what has been written to settings.
func (k *Kernel) applyAttributeWrites() {
	if k.Namespaces == nil {
		return
	}
	k.Cluster.Net.Do(func() {
		if k.writableAttributes > 0 {
			k.Closings.Reap()
		}
	})
}
