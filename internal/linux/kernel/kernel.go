//go:build linux

// Package kernel answers caught system calls as a Linux with InfiniBand adapters would.
package kernel

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/linux/closings"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/stream"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
	"github.com/verbena-ib/verbena/internal/linux/trap"
	"github.com/verbena-ib/verbena/internal/linux/ucma"
	"github.com/verbena-ib/verbena/internal/linux/uverbs"
)

// ControlPath is a path that no directory lists. Opening it inside a fabric
// gives a stream socket to the fabric itself.
const ControlPath = "/dev/infiniband/.verbena"

// Config is what a Kernel serves.
type Config struct {
	Cluster    *cluster.Cluster
	Host       int    // of processes that have no label
	Dir        string // for temporary files, if not the usual one
	Direct     bool
	Namespaces *netns.Hosts // nil unless the hosts have their own
	// Control takes the fabric's end of each socket that is opened at ControlPath.
	Control func(*os.File)
	// Warn tells the user of something that keeps programs from working.
	Warn func(message string)
}

// Kernel serves one process tree.
type Kernel struct {
	Config
	Uverbs   *uverbs.Server
	Closings *closings.Watcher

	descriptors procmem.Descriptors
	snapshots   snapshots
	lifeline    lifeline
	labels      labels
	trials      []*trial
	streams     *stream.Server
	cm          ucma.Server
	backing     sysfs.Backing
	settings    int  // that are open, under the Loop
	netlink     int  // the socket that replies come from, or -1
	warned      bool // of a missing provider
}

// New returns a kernel with nothing open, and labels this process with its first host.
func New(config Config) *Kernel {
	k := newUnlabelled(config)
	k.labels = newLabels(config.Host)
	return k
}

func newUnlabelled(config Config) *Kernel {
	net := config.Cluster.Net
	watcher := closings.New(&net.Loop)
	k := &Kernel{
		Config: config, Closings: watcher, backing: sysfs.Backing{Parent: config.Dir}, netlink: -1,
		Uverbs: uverbs.NewServer(net, watcher, config.Direct), streams: stream.NewServer(net, watcher),
	}
	k.cm.DeviceOf = k.streams.DeviceOf
	return k
}

// Close frees all that programs have left. Handle must not be running.
func (k *Kernel) Close() error {
	k.endTrials()
	k.Cluster.Net.Do(k.streams.Close)
	k.Uverbs.Close()
	k.Closings.Close()
	k.descriptors.Close()
	k.snapshots.close()
	if k.netlink >= 0 {
		_ = unix.Close(k.netlink) // nothing is buffered
	}
	return k.backing.Close()
}

// Handle answers a call. Calls must come one at a time.
func (k *Kernel) Handle(call *trap.Call) {
	switch op := call.Op; {
	case op == trap.GetLimit || op == trap.SetLimit || op == trap.Prlimit:
		k.onLimit(call)
	case k.servedByTrial(call):
	case op.HasPath():
		k.onPath(call)
	case op == trap.Socket:
		call.Return(newNetlinkSocket(call))
	case op == trap.SendTo || op == trap.SendMsg:
		k.send(call)
	case op == trap.Dup || op == trap.Fcntl:
		k.dup(call)
	default:
		k.onDevice(call)
	}
}

// onDevice serves a call whose first argument is an open device, and lets others continue.
func (k *Kernel) onDevice(call *trap.Call) {
	id := k.descriptors.File(call.Thread, call.Args[0].Int()) // no device has the zero id
	net, isStat := k.Cluster.Net, call.Op == trap.Fstat || call.Op.HasPath()
	net.Lock()
	k.Closings.Reap()
	var answer func() // once the Loop is free
	switch verbs, other := k.Uverbs.File(id), k.streams.File(id); {
	case verbs != nil && isStat:
		answer = func() { call.Return(0, answerStat(call, deviceStat(verbs.Number()))) }
	case other != nil && isStat:
		answer = func() { call.Return(0, answerStat(call, deviceStat(other.Number))) }
	case verbs != nil && call.Op == trap.Ioctl:
		err := verbs.Ioctl(call)
		answer = func() { call.Return(0, err) }
		if verbs.Postpone(call, answer) {
			answer = nil
		}
	case other != nil:
		other.Serve(call)
	default:
		answer = call.Continue
	}
	if net.Unlock(); answer != nil {
		answer()
	}
}

// dup keeps the duplicate of a served descriptor in its reserve. Where it may
// not (some containers forbid pidfd_getfd), the duplicate still takes commands.
func (k *Kernel) dup(call *trap.Call) {
	fd, reserve := call.Args[0].Int(), call.Numbers().Devices
	var served bool
	if call.Numbers().Sockets.Has(fd) {
		_, served = netlinkAddress(call.Thread, fd)
		reserve = call.Numbers().Sockets
	} else {
		id, _ := call.Thread.File(fd)
		k.Cluster.Net.Do(func() {
			if served = k.Uverbs.File(id) != nil; k.streams.File(id) != nil {
				served, reserve = true, call.Numbers().Streams
			}
		})
	}
	flags := 0
	if call.Op == trap.Fcntl {
		if call.Args[1].Int() == unix.F_DUPFD_CLOEXEC {
			flags = unix.O_CLOEXEC
		}
		for i := range reserve {
			reserve[i].First = max(reserve[i].First, call.Args[2].Int())
		}
	}
	if served {
		if own, err := call.Thread.Borrow(fd); err == nil {
			number, err := call.GiveIn(own, reserve, flags)
			if _ = unix.Close(own); err == nil {
				call.Return(number, nil)
				return
			}
		}
	}
	call.Continue()
}
