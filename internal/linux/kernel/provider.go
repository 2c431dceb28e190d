//go:build linux

package kernel

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

const providerAdvice = "install rdma-core's providers (ibverbs-providers on Debian and Ubuntu, libibverbs on Fedora)"

func glob(patterns ...string) (found []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // an odd directory name only matches nothing
		found = append(found, matches...)
	}
	return found
}

// providerFor returns the rxe provider that is installed with a libibverbs.
func providerFor(library string) (string, error) {
	dir := filepath.Dir(library)
	if found := glob(dir+"/libibverbs/librxe-rdmav*.so", dir+"/librxe-rdmav*.so"); found != nil {
		return found[0], nil
	}
	return "", fmt.Errorf("%s has no rxe provider, so its programs see no adapter; %s", library, providerAdvice)
}

// Provider returns the rxe provider of the system's libibverbs.
func Provider() (string, error) {
	libraries := glob("/usr/local/lib*/libibverbs.so.1", "/usr/lib/*/libibverbs.so.1", "/usr/lib*/libibverbs.so.1")
	if libraries == nil {
		return "", errors.New("libibverbs is not installed; " + providerAdvice)
	}
	return providerFor(libraries[0])
}

// checkProviderOf checks the libibverbs that a thread has loaded, if it has.
func checkProviderOf(t procmem.Thread) error {
	mappings, _ := t.Mappings() // a thread that has gone needs no provider
	i := slices.IndexFunc(mappings, func(m procmem.Mapping) bool { return strings.HasPrefix(filepath.Base(m.Path), "libibverbs.so") })
	if i < 0 {
		return nil
	}
	_, err := providerFor(mappings[i].Path)
	return err
}
