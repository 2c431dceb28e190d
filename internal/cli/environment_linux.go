package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/service"
)

// prepareEnvironment sets this process's environment up for a fabric's programs,
// and reports whether they get the preloaded library.
func prepareEnvironment(fabric service.Status) (preloaded bool, err error) {
	library, err := preload.Library()
	preloaded = err == nil
	if !preloaded {
		warn(fmt.Sprintf("running without the preloaded library, as %v; 'verbena doctor' says what that costs", err))
	} else if err := setPreload(library, fabric.Sanitize); err != nil {
		return false, err
	}
	return preloaded, errors.Join(putSelfOnPath(), setUpDAPL(fabric.Namespaces))
}

// extend appends an item to a colon-separated list in the environment, unless it is there.
func extend(variable, item string) error {
	list := os.Getenv(variable)
	if strings.Contains(":"+list+":", ":"+item+":") {
		return nil
	}
	if list != "" {
		list += ":"
	}
	return os.Setenv(variable, list+item)
}

// setPreload puts the library last in LD_PRELOAD, since it goes straight to the kernel and would
// hide calls from any library after it. AddressSanitizer must be told not to insist on being
// first. The library tells it so too, but a program's own default options would replace those.
func setPreload(library string, sanitize bool) error {
	if sanitize {
		heap, err := preload.HeapLibrary()
		if err != nil {
			warn(fmt.Sprintf("the sanitizer cannot see a heap shrink without its library for that, as %v", err))
		} else if err := extend("LD_PRELOAD", heap); err != nil {
			return err
		}
	}
	return errors.Join(extend("LD_PRELOAD", library), extend("ASAN_OPTIONS", "verify_asan_link_order=0"))
}

// setUpDAPL gives uDAPL the fabric's registry, unless the user has chosen one, and
// keeps the TCP servers of its scm provider off the machine's real networks.
func setUpDAPL(namespaces bool) error {
	if os.Getenv("DAT_OVERRIDE") != "" {
		return nil
	}
	netdev := "lo"
	if namespaces {
		netdev = "ib0"
	}
	return errors.Join(
		os.Setenv("DAT_OVERRIDE", kernel.RegistryPath),
		os.Setenv("DAPL_SCM_NETDEV", cmp.Or(os.Getenv("DAPL_SCM_NETDEV"), netdev)),
	)
}

// putSelfOnPath lets the command use `verbena on` when Verbena is not installed.
func putSelfOnPath() error {
	if _, err := exec.LookPath("verbena"); err == nil || os.Getenv("PATH") == "" {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil //nolint:nilerr // it is only a convenience
	}
	return extend("PATH", filepath.Dir(self))
}
