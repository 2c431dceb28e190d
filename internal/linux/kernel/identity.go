//go:build linux

package kernel

// This file gives each host a name and ids of its own, in uname and in the files that have them.

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/identity"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// These are the files of the machine's that each host has a version of.
const (
	hostsFile         = "/etc/hosts"
	hostnameFile      = "/etc/hostname"
	machineIDFile     = "/etc/machine-id"
	dbusMachineIDFile = "/var/lib/dbus/machine-id"
	bootIDFile        = "/proc/sys/kernel/random/boot_id"
	nodenameFile      = "/proc/sys/kernel/hostname"
	modulesFile       = "/proc/modules"
)

// isNamedAsHostFile reports whether a path ends as one of those does.
func isNamedAsHostFile(name string) bool {
	switch path.Base(name) {
	case "hosts", "hostname", "machine-id", "boot_id", "modules":
		return true
	}
	return false
}

// answersName reports whether it is for Verbena to tell a thread its name. That is so until a program has
// set the name in the thread's UTS namespace, as in a container.
func (k *Kernel) answersName(t procmem.Thread) bool {
	return !k.KeepHostname && !k.renamed[t.Namespace(procmem.UTSNamespace)]
}

// mayRename reports whether a thread may set its name, and if so leaves that to the kernel from now on.
// One that means to rename its host must not rename the machine.
func (k *Kernel) mayRename(t procmem.Thread) bool {
	if !k.KeepHostname && t.SharesNamespace(procmem.UTSNamespace) {
		return false
	}
	k.renamed[t.Namespace(procmem.UTSNamespace)] = true
	return true
}

func (k *Kernel) onUname(call *seccomp.Call) {
	var name unix.Utsname
	if !k.answersName(call.Thread) || unix.Uname(&name) != nil {
		call.Continue()
		return
	}
	clear(name.Nodename[:])
	copy(name.Nodename[:], k.hostOf(call.Thread).Name)
	if personality := call.Thread.Personality(); personality&changesUname != 0 {
		call.Continue() // as under setarch, which wants another answer in the other fields
	} else if copyOut(call, call.Args[0], name) != nil {
		call.Continue() // to EFAULT or, if the caller is not dumpable, to the machine's name
	} else {
		call.Return(0, nil)
	}
}

// changesUname has the bits of a personality that do: PER_LINUX32 and UNAME26.
const changesUname procmem.Personality = 0x8 | 0x20000

func (k *Kernel) onSetHostname(call *seccomp.Call) {
	if k.mayRename(call.Thread) {
		call.Continue()
		return
	}
	refusal := cause.Refuse("sethostname", unix.EPERM, "a host can be renamed only with --netns")
	call.Return(0, k.refused(call.Thread, "could not rename its host", refusal))
}

// servedAsHostFile answers a call that reads one of the files that each host has a version of.
func (k *Kernel) servedAsHostFile(call *seccomp.Call, given string) bool {
	if !isNamedAsHostFile(given) {
		return false
	}
	name, found := absolutePath(call.Thread, call.Args[0].Int(), given)
	name = path.Clean(name)
	if !found || given[len(given)-1] == '/' || !k.hasOwnVersion(call.Thread, name) || !k.asksForContents(call, name) {
		return false
	}
	host := k.hostOf(call.Thread)
	text := k.textOfHostFile(host, name)
	k.answer(call, target{kind: hostFile, host: host, name: name, path: name, text: text, size: int64(len(text))})
	return true
}

// hasOwnVersion reports whether a thread is to get its host's version of a file.
func (k *Kernel) hasOwnVersion(t procmem.Thread, name string) bool {
	switch name {
	case hostsFile:
		return !k.Cluster.Outside && t.SeesSameFile(name) // and not a container's
	case hostnameFile, machineIDFile, dbusMachineIDFile:
		return !k.KeepHostname && t.SeesSameFile(name)
	case bootIDFile:
		return !k.KeepHostname
	case nodenameFile:
		return k.answersName(t)
	default:
		return name == modulesFile
	}
}

// asksForContents reports whether a call concerns what a file holds. Any other is for the machine's
// file, so that a program can still edit that, or bind-mount it.
func (k *Kernel) asksForContents(call *seccomp.Call, name string) bool {
	var st unix.Stat_t
	isMissing := unix.Lstat(name, &st) != nil
	if st.Mode&unix.S_IFMT == unix.S_IFLNK && !followsLastLink(call) {
		return false
	}
	switch call.Op {
	case seccomp.Open, seccomp.OpenHow:
		flags, err := openFlags(call)
		if name == nodenameFile && flags&unix.O_ACCMODE != unix.O_RDONLY {
			return !k.mayRename(call.Thread) // and then the open is refused
		}
		return err == nil && flags&(unix.O_ACCMODE|unix.O_PATH) == unix.O_RDONLY
	case seccomp.Stat, seccomp.Statx:
		return true
	case seccomp.Access, seccomp.Readlink:
		return isMissing
	default:
		return false
	}
}

// textOfHostFile returns a host's version of a file. The Loop must not be held.
func (k *Kernel) textOfHostFile(host *device.Host, name string) string {
	machines := func(name string) string {
		text, _ := os.ReadFile(name) // a machine may lack it
		return string(text)
	}
	switch name {
	case hostsFile:
		machineName, _ := os.Hostname() // without one, there is none to list
		return k.hostNames().HostsFile(machines(hostsFile), machineName)
	case machineIDFile, dbusMachineIDFile:
		return identity.MachineID(machines(machineIDFile), host.Name)
	case bootIDFile:
		var crashes int
		k.Cluster.Net.Do(func() { crashes = host.Crashes })
		return identity.BootID(machines(bootIDFile), host.Name, crashes)
	case modulesFile:
		var text string
		k.Cluster.Net.Do(func() { text = k.filesOf(host).ProcModules(machines(modulesFile)) })
		return text
	default:
		return host.Name + "\n"
	}
}

// hostNames returns the names of the fabric's hosts and ports. The Loop must not be held.
func (k *Kernel) hostNames() identity.Names {
	addressesCanChange := k.Namespaces != nil
	if roster := k.Cluster.Roster(); roster != k.namesOf || addressesCanChange {
		k.namesOf = roster
		var hosts []identity.Host
		k.Cluster.Net.Do(func() {
			for i, h := range k.Cluster.Hosts {
				if ports := k.Cluster.HostAddresses(i); ports != nil { // or else it has been removed
					hosts = append(hosts, identity.Host{Name: h.Name, Ports: ports})
				}
			}
		})
		k.names = new(identity.NewNames(hosts))
	}
	return *k.names
}
