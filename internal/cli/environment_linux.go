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
)

// prepareEnvironment sets this process's environment up for a fabric's programs,
// and reports whether they get the preloaded library.
func prepareEnvironment(namespaces bool) (preloaded bool, err error) {
	library, err := preload.Library()
	if preloaded = err == nil; preloaded {
		err = setPreload(library)
	} else {
		warn(fmt.Sprintf("running without the preloaded library, as %v; 'verbena doctor' says what that costs", err))
		err = nil
	}
	return preloaded, errors.Join(err, putSelfOnPath(), setUpDAPL(namespaces))
}

// extend adds to a list in the environment, unless it has the item.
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

// setPreload puts the library last, since it goes straight to the kernel and so
// would hide calls from any other. The library says the same to
// AddressSanitizer itself, but a program's own default options would replace its.
func setPreload(library string) error {
	return errors.Join(extend("LD_PRELOAD", library), extend("ASAN_OPTIONS", "verify_asan_link_order=0"))
}

// setUpDAPL gives uDAPL the fabric's registry, unless the user has chosen one, and
// keeps the TCP servers of its scm provider off the machine's real networks.
func setUpDAPL(namespaces bool) error {
	if os.Getenv("DAT_OVERRIDE") != "" {
		return nil
	}
	return errors.Join(os.Setenv("DAT_OVERRIDE", kernel.RegistryPath), os.Setenv("DAPL_SCM_NETDEV", cmp.Or(os.Getenv("DAPL_SCM_NETDEV"), map[bool]string{false: "lo", true: "ib0"}[namespaces])))
}

// putSelfOnPath lets the command use `verbena on` when Verbena is not installed.
func putSelfOnPath() error {
	self, err := os.Executable()
	if _, missing := exec.LookPath("verbena"); err != nil || missing == nil || os.Getenv("PATH") == "" {
		return nil //nolint:nilerr // it is only a convenience
	}
	return extend("PATH", filepath.Dir(self))
}
