//go:build linux

// Package kernel is the seccomp supervisor: it answers caught system calls as a Linux with
// InfiniBand adapters would. It plays the part of the system call layer and the VFS. It decides
// whether a path or a descriptor is one that Verbena serves, and hands the call to sysfs, uverbs,
// chardev, nldev or netns. Any other call continues into the real kernel.
//
// Start reading at [Kernel.Handle], and go on to paths.go and open.go. label.go explains how a
// process's host is known. A Kernel's methods take the fabric's Loop themselves, and must be
// called without it unless they say otherwise.
package kernel

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/identity"
	"github.com/verbena-ib/verbena/internal/linux/netns"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
	"github.com/verbena-ib/verbena/internal/linux/sysfs"
	"github.com/verbena-ib/verbena/internal/linux/ucma"
	"github.com/verbena-ib/verbena/internal/linux/uverbs"
)

// ControlPath is a path that no directory lists. Opening it inside a fabric
// gives a stream socket to the fabric itself.
const ControlPath = "/dev/infiniband/.verbena"

// MachineSocketPath is another. Opening it gives a new TCP socket in the machine's network namespace,
// so that `verbena view` can be reached from there.
const MachineSocketPath = "/dev/infiniband/.verbena-tcp"

// Config is what a Kernel serves.
type Config struct {
	Cluster    *cluster.Cluster
	Host       int          // the index of the host that processes start on
	Dir        string       // for temporary files, if not the usual one
	Direct     bool         // programs may use the direct path
	Namespaces *netns.Hosts // nil unless the hosts have their own
	// Libraries are the paths of those that programs are started with.
	Libraries []string
	// KeepHostname gives every host the machine's name, boot id and machine id.
	KeepHostname bool
	// Control takes the fabric's end of each socket that is opened at ControlPath.
	Control func(*os.File)
	// Warn tells the user of something that keeps programs from working.
	Warn func(message string)
}

// Kernel answers the caught calls of one process tree.
type Kernel struct {
	Config
	Uverbs       *uverbs.Server      // serves uverbsN
	CloseWatcher *closewatch.Watcher // notices the last close of any served file

	labels  labels
	trials  []*trialFabric
	command procmem.Thread // see SetCommand; it needs the Loop

	// These serve paths.
	backing    sysfs.Backing
	realDirs   realDirs
	snapshots  snapshots
	inodes     pinnedInodes
	chdirs     chdirs
	listings   listings
	names      *identity.Names // nil until they are first wanted
	namesOf    *cluster.Roster // the hosts that those are of
	attributes openAttributes

	renamed map[procmem.NamespaceID]bool // the UTS namespaces in which a program has set the name

	// These serve descriptors.
	fdCache         procmem.FDCache
	charDevs        *chardev.Server
	cm              ucma.Server
	replySockets    map[*netns.Space]int // where the replies of RDMA netlink come from
	warned          bool                 // of a missing provider
	blockedReceives blockedReceives
}

// New returns a kernel with nothing open, and labels this process with its first host.
func New(config Config) *Kernel {
	k := newUnlabelled(config)
	k.labels = newLabels(config.Host)
	k.Cluster.Net.Do(func() { k.Cluster.Machines = machines{k} })
	return k
}

func newUnlabelled(config Config) *Kernel {
	net := config.Cluster.Net
	watcher := closewatch.New(&net.Loop)
	k := &Kernel{
		Config:       config,
		Uverbs:       uverbs.NewServer(net, watcher, config.Direct),
		CloseWatcher: watcher,
		backing:      sysfs.Backing{Parent: config.Dir},
		realDirs:     findRealDirs(),
		chdirs:       chdirs{},
		renamed:      map[procmem.NamespaceID]bool{},
		listings:     listings{},
		replySockets: map[*netns.Space]int{},
	}
	k.Uverbs.Sanitizer = config.Cluster.Sanitizer
	k.Uverbs.Memlock = config.Cluster.Memlock
	k.Uverbs.Warn = config.Warn
	net.Do(func() { config.Cluster.OnFailures = k.Uverbs.UpdateFaults })
	k.charDevs = chardev.NewServer(net, watcher, &k.Uverbs.Lifelines)
	k.cm.DeviceOf = k.charDevs.DeviceOf
	return k
}

// FilterOptions returns those of the filter whose calls the kernel is to answer.
func (k *Kernel) FilterOptions() seccomp.Options {
	sanitized := k.Cluster.Sanitizer != nil
	return seccomp.Options{WatchMemory: sanitized, CallersPoll: sanitized, ShowIPoIB: k.Namespaces != nil}
}

// Close frees all that programs have left. Handle must not be running.
func (k *Kernel) Close() error {
	k.endTrials()
	k.blockedReceives.close()
	k.Cluster.Net.Do(k.charDevs.Close)
	k.Uverbs.Close()
	k.CloseWatcher.Close()
	k.fdCache.Close()
	k.snapshots.close()
	k.inodes.close()
	for _, fd := range k.replySockets {
		_ = unix.Close(fd) // nothing is buffered
	}
	return k.backing.Close()
}

// Handle answers a call. Calls must come one at a time.
func (k *Kernel) Handle(call *seccomp.Call) {
	if call.Op == seccomp.GetLimit || call.Op == seccomp.SetLimit || call.Op == seccomp.Prlimit {
		k.onLimit(call)
		return
	}
	if call.Op.TakesPages() {
		k.Cluster.Net.Do(func() { k.Uverbs.BeforeTakingPages(call) })
		call.Continue()
		return
	}
	if k.servedByTrial(call) {
		return
	}
	switch call.Op {
	case seccomp.Socket:
		k.onSocket(call)
	case seccomp.SendTo, seccomp.SendMsg:
		k.onSend(call)
	case seccomp.RecvFrom, seccomp.RecvMsg:
		k.onReceive(call)
	case seccomp.Dup, seccomp.Fcntl:
		onDup(call)
	case seccomp.Close, seccomp.CloseRange:
		k.onClose(call)
	case seccomp.Uname:
		k.onUname(call)
	case seccomp.SetHostname:
		k.onSetHostname(call)
	case seccomp.List:
		k.onList(call)
	case seccomp.Fstat, seccomp.Ioctl, seccomp.Read, seccomp.Write:
		k.onDevice(call)
	default:
		k.onPath(call)
	}
}

// refused records why a thread could not do something, and returns the error for the thread.
// The Loop must not be held.
func (k *Kernel) refused(t procmem.Thread, what string, err error) error {
	err = t.Explain(err)
	pid, _ := t.PID() // one that has gone is not waiting for a reason
	errno := unix.ErrnoName(cause.Errno(err))
	net := k.Cluster.Net
	net.Do(func() { net.Causes.Addf("pid %d %s: %v (%s)", pid, what, err, errno) })
	return err
}
