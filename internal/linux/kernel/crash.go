//go:build linux

package kernel

// This file is a Kernel's part in the crash of a host: it implements cluster.Machines.

import (
	"errors"
	"fmt"
	"os"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// machines is the cluster.Machines of a Kernel. Its methods have the Loop held.
type machines struct{ *Kernel }

// SetCommand names the process with which the fabric ends, whose host therefore cannot be crashed. This
// process stands for one that is about to start. It fails if that host is down already.
func (k *Kernel) SetCommand(pid int) (err error) {
	k.Cluster.Net.Do(func() {
		k.command = procmem.Thread(pid)
		if h := k.provenHost(k.command); h != nil && h.Down {
			err = fmt.Errorf("%s is down, so the command cannot start there; choose a host with --host", h.Name)
		}
	})
	return err
}

// provenHost returns the host that a label of this fabric's puts a process on, or nil. A process that
// is moving counts as having arrived. It needs the Loop.
func (k *Kernel) provenHost(process procmem.Thread) *device.Host {
	value, found := k.labels.find(process)
	if moved, ok := k.labels.lastMove(process); ok {
		value, found = k.labels.valueOf(moved.label)
	}
	if !found {
		return nil
	}
	return k.Cluster.Hosts[value.host]
}

// Halt kills the processes that are both below this one and labelled as on one of the hosts. It does not wait
// for them to end.
func (m machines) Halt(hosts []*device.Host) error {
	crashes := map[*device.Host]bool{}
	for _, h := range hosts {
		crashes[h] = true
	}
	if m.command != 0 {
		if h := m.provenHost(m.command); crashes[h] {
			return fmt.Errorf("the command that this fabric was started for is on %s, and the fabric would end "+
				"with it; start it on another host with --host, or use 'verbena up'", h.Name)
		}
	}
	// A process cannot fork once it has been killed, so a search that finds no new one is the last.
	seen := map[procmem.Descendant]bool{}
	for killedAny := len(hosts) > 0; killedAny; {
		var doomed []procmem.Descendant
		for _, d := range procmem.Descendants() {
			moved, _ := m.labels.lastMove(d.Process)
			if !seen[d] && !moved.isRelay && crashes[m.provenHost(d.Process)] {
				seen[d] = true
				doomed = append(doomed, d)
			}
		}
		killedAny = m.kill(doomed)
	}
	return nil
}

// kill kills processes in order, and reports whether any is gone for it. Parents must come first, so that
// none acts on the end of its child.
func (m machines) kill(doomed []procmem.Descendant) (killedAny bool) {
	for _, d := range doomed {
		if err := d.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
			m.Cluster.Net.Causes.Addf("pid %d has outlived its host, as it could not be killed: %v", d.Process, err)
		} else {
			killedAny = true
		}
	}
	return killedAny
}

// Forget has the host start afresh in what its programs could set.
func (m machines) Forget(h *device.Host) {
	m.Uverbs.QKeys.SetOpen(h, false)
	m.Namespaces.Retire(h)
}
