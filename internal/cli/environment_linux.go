package cli

// This file makes the environment of a fabric's programs.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/linux/jobenv"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/service"
)

// sessionVariable carries the fabric's settings to the sessions of an sshd. preload/lib/sessions.c reads it.
const sessionVariable = "VERBENA_SESSION"

// environment changes this process's environment, and remembers what the fabric has added to it.
type environment struct {
	added []jobenv.Variable // for a list, only the fabric's items
	err   error
}

// prepareEnvironment sets this process's environment up for a fabric's programs,
// and reports whether they get the preloaded library.
func prepareEnvironment(fabric service.Status) (preloaded bool, err error) {
	var e environment
	library, err := preload.Library()
	preloaded = err == nil
	if preloaded {
		e.setPreload(library, fabric.Sanitize)
	} else {
		warn(fmt.Sprintf("running without the preloaded library, as %v; 'verbena doctor' says what that costs", err))
	}
	standIns, err := preload.StandInDir()
	if err != nil && preloaded { // or else the one warning has given the reason
		warn(fmt.Sprintf("ssh will not reach the fabric's hosts, as %v", err))
	}
	e.setPath(standIns)
	e.setUpDAPL(fabric.Namespaces)
	e.setUpMPI(fabric.Namespaces)
	return preloaded, errors.Join(e.err, os.Setenv(sessionVariable, e.forSessions()))
}

func (e *environment) set(name, value string) { e.change(name, value, value) }

// change gives a variable a value, of which a part is the fabric's.
func (e *environment) change(name, value, part string) {
	e.err = errors.Join(e.err, os.Setenv(name, value))
	i := slices.IndexFunc(e.added, func(v jobenv.Variable) bool { return v.Name == name })
	if i < 0 {
		e.added = append(e.added, jobenv.Variable{Name: name, Value: part})
	} else {
		e.added[i].Value += ":" + part
	}
}

// extend appends an item to a colon-separated list, unless it is there.
func (e *environment) extend(name, item string) {
	list := os.Getenv(name)
	switch {
	case list == "":
		list = item
	case !strings.Contains(":"+list+":", ":"+item+":"):
		list += ":" + item
	}
	e.change(name, list, item)
}

// forSessions returns the value of sessionVariable.
func (e *environment) forSessions() string {
	var lines []string
	for _, v := range e.added {
		if !strings.Contains(v.Value, "\n") {
			lines = append(lines, v.Name+"="+v.Value)
		}
	}
	return strings.Join(lines, "\n")
}

// setPreload puts the library last in LD_PRELOAD, since it goes straight to the kernel and would
// hide calls from any library after it. AddressSanitizer must be told not to insist on being
// first. The library tells it so too, but a program's own default options would replace those.
func (e *environment) setPreload(library string, sanitize bool) {
	if sanitize {
		heap, err := preload.HeapLibrary()
		if err != nil {
			warn(fmt.Sprintf("the sanitizer cannot see a heap shrink without its library for that, as %v", err))
		} else {
			e.extend("LD_PRELOAD", heap)
		}
	}
	e.extend("LD_PRELOAD", library)
	e.extend("ASAN_OPTIONS", "verify_asan_link_order=0")
}

// setUpDAPL gives uDAPL the fabric's registry, unless the user has chosen one, and
// keeps the TCP servers of its scm provider off the machine's real networks.
func (e *environment) setUpDAPL(namespaces bool) {
	if os.Getenv("DAT_OVERRIDE") != "" {
		return
	}
	netdev := "lo"
	if namespaces {
		netdev = "ib0"
	}
	e.set("DAT_OVERRIDE", kernel.RegistryPath)
	e.set("DAPL_SCM_NETDEV", cmp.Or(os.Getenv("DAPL_SCM_NETDEV"), netdev))
}

// setUpMPI sets the defaults of Open MPI and UCX that the user has left open.
func (e *environment) setUpMPI(namespaces bool) {
	site := jobenv.Site{
		Environment:  os.Environ(),
		IsRoot:       os.Geteuid() == 0,
		OnlyLoopback: !namespaces && !hasRoutes(),
	}
	for _, v := range jobenv.Defaults(site) {
		e.set(v.Name, v.Value)
	}
}

// hasRoutes reports whether the machine has an IPv4 route other than its loopback's, which is not listed.
func hasRoutes() bool {
	const headings = 1
	table, err := os.ReadFile("/proc/net/route")
	return err != nil || strings.Count(string(table), "\n") > headings
}

// setPath puts Verbena's ssh, if there is a directory for that, before any other. It also lets the
// command use `verbena on` when Verbena is not installed. Without a PATH, programs keep their default.
func (e *environment) setPath(standIns string) {
	path := os.Getenv("PATH")
	if path == "" {
		return
	}
	if standIns != "" {
		e.change("PATH", standIns+":"+path, standIns)
	}
	if _, err := exec.LookPath("verbena"); err == nil {
		return
	}
	if self, err := os.Executable(); err == nil { // it is only a convenience
		e.extend("PATH", filepath.Dir(self))
	}
}
