//go:build linux

package kernel

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// A label says which host a process is on. It is the process's real soft RLIMIT_LOCKS, which
// Linux has not enforced since 2.4, and which is inherited through fork, exec and env -i.
// Programs never see it: their calls on that limit are caught, and served from the label's
// value. So su, pam_limits and ulimit change only what they read back.
type label uint64

// labelValue is what a label stands for.
type labelValue struct {
	host  int         // its index in the cluster
	limit unix.Rlimit // RLIMIT_LOCKS as the process has set it
}

// maxLabels bounds what programs can make Verbena remember.
const maxLabels = 1 << 20

// labels are those of one fabric. They count down from the first, so that they
// fit under whatever hard limit Verbena was started with. They are changed only by Handle, and under the
// Loop, so either may read them.
type labels struct {
	first  label
	values []labelValue // of first, first-1 and so on
	known  map[labelValue]label
	// moved has the processes that `verbena on` has started. A process outside the fabric can
	// still overwrite a label, and then these and the labels of its ancestors tell the host.
	moved  map[procmem.Thread]move
	pruned int            // the size of moved when ended processes were last removed from it
	lost   procmem.Thread // the last thread whose host could not be found even so
}

// move is a process's label, with the start time that tells it from others of its id.
type move struct {
	label   label
	start   uint64
	isRelay bool // see BecomeRelay
}

// newLabels puts this process, and so all that it starts, on a host.
func newLabels(host int) labels {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) // the resource exists
	// No program would choose so large a limit. The process id keeps two fabrics' labels apart.
	const base = 0x56 << 48
	first := min(base+uint64(os.Getpid())*maxLabels, limit.Max)
	l := labels{first: label(first), known: map[labelValue]label{}, moved: map[procmem.Thread]move{}}
	l.labelFor(labelValue{host: host, limit: limit})
	limit.Cur = first
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) // it is within the hard limit
	return l
}

// labelFor returns the label with a value, unless labels have run out.
func (l *labels) labelFor(value labelValue) (label, bool) {
	if known, ok := l.known[value]; ok {
		return known, true
	}
	count := label(len(l.values))
	if count > l.first || count == maxLabels {
		return 0, false
	}
	l.values = append(l.values, value)
	l.known[value] = l.first - count
	return l.first - count, true
}

// valueOf returns what a label stands for, if it is one of this fabric's.
func (l *labels) valueOf(of label) (labelValue, bool) {
	index := uint64(l.first - of)
	if index >= uint64(len(l.values)) {
		return labelValue{}, false
	}
	return l.values[index], true
}

// carriedBy returns the value of a thread's own label, if it has one.
func (l *labels) carriedBy(t procmem.Thread) (labelValue, bool) {
	return l.valueOf(label(t.LocksLimit()))
}

// find returns the value of a thread's label or, if that was overwritten, of the one it had.
func (l *labels) find(t procmem.Thread) (labelValue, bool) {
	if value, ok := l.carriedBy(t); ok {
		return value, true
	}
	pid, err := t.PID()
	if err != nil {
		return labelValue{}, false
	}
	// Orphans become children of Verbena, whose own label says nothing about them.
	for pid > 1 && pid != os.Getpid() {
		process := procmem.Thread(pid)
		if value, ok := l.carriedBy(process); ok {
			return value, true
		}
		if moved, ok := l.lastMove(process); ok {
			return l.valueOf(moved.label)
		}
		pid = process.Status(pid).Parent
	}
	return labelValue{}, false
}

// lastMove returns a process's last move, if it has made any.
func (l *labels) lastMove(process procmem.Thread) (move, bool) {
	if moved, ok := l.moved[process]; ok && moved.start == process.StartTime() {
		return moved, true
	}
	return move{}, false
}

// noteMove remembers a process's label, and now and then forgets the processes that have ended.
func (l *labels) noteMove(process procmem.Thread, to label) {
	const slack = 64
	if len(l.moved) > 2*l.pruned+slack {
		for process, moved := range l.moved {
			if moved.start != process.StartTime() {
				delete(l.moved, process)
			}
		}
		l.pruned = len(l.moved)
	}
	l.moved[process] = move{label: to, start: process.StartTime()}
}

// noteRelay marks a process that has moved as a relay.
func (l *labels) noteRelay(process procmem.Thread) {
	if moved, ok := l.lastMove(process); ok {
		moved.isRelay = true
		l.moved[process] = moved
	}
}

// labelValueOf returns a thread's host and limit. One that has lost its label gets the first
// label's, and a cause.
func (k *Kernel) labelValueOf(t procmem.Thread) labelValue {
	if value, ok := k.labels.find(t); ok {
		return value
	}
	first := k.labels.values[0]
	// Until a process has been moved, all are on that host anyway.
	if len(k.labels.moved) > 0 && k.labels.lost != t && !t.Status(int(t)).Dead() {
		k.labels.lost = t
		k.Cluster.Net.Do(func() {
			k.Cluster.Net.Causes.Addf("thread %d is taken to be on %s: its limit on file locks, "+
				"which carries its host, was overwritten from outside the fabric",
				t, k.Cluster.Hosts[first.host].Name)
		})
	}
	return first
}

// hostOf returns the host that a thread is on.
func (k *Kernel) hostOf(t procmem.Thread) *device.Host {
	hosts := k.Cluster.Roster().Hosts
	if len(hosts) == 1 { // as in a trial fabric, which has no labels
		return hosts[0]
	}
	return hosts[k.labelValueOf(t).host]
}
