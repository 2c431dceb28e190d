//go:build linux

package kernel

// This file finds out why a libibverbs would see no adapter. The provider is the plug-in of
// libibverbs that drives one kind of adapter, and Verbena's adapters need rxe's.

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

const providerAdvice = "install rdma-core's providers " +
	"(ibverbs-providers on Debian and Ubuntu, libibverbs on Fedora)"

func glob(patterns ...string) (found []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // an odd directory name only matches nothing
		found = append(found, matches...)
	}
	return found
}

// libibverbs is how a build of that library finds its providers.
type libibverbs struct {
	path   string
	config string // the directory whose files name the providers to load, or ""
	suffix string // of a provider's file, with the version of their interface
}

// inspect finds out how a libibverbs was built, from the strings in its file.
func inspect(path string) libibverbs {
	text, _ := os.ReadFile(path) // what is not known is not checked
	l := libibverbs{path: path, suffix: "-rdmav*.so"}
	if end := bytes.Index(text, []byte("libibverbs.d\x00")); end >= 0 {
		start := bytes.LastIndexByte(text[:end], 0) + 1
		l.config = string(text[start:end]) + "libibverbs.d"
	}
	if _, rest, found := bytes.Cut(text, []byte("lib%s-rdmav")); found {
		version, _, _ := bytes.Cut(rest, []byte{0})
		l.suffix = "-rdmav" + string(version)
	}
	return l
}

// driversIn returns the providers that a configuration file names.
func driversIn(text string) (names []string) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "driver" {
			names = append(names, fields[1])
		}
	}
	return names
}

// isRXE reports whether a provider's name, or its absolute path without the suffix, is rxe's.
func isRXE(name string) bool { return name == "rxe" || strings.HasSuffix(name, "/librxe") }

// rxeName returns what the library's configuration, or a process's environment, calls the provider.
func (l libibverbs) rxeName(environment []string) (name string, found bool) {
	if l.config == "" {
		return "rxe", true
	}
	isSeparator := func(r rune) bool { return r == ':' || r == ';' }
	var names []string
	for _, variable := range environment {
		key, list, _ := strings.Cut(variable, "=")
		if key == "RDMAV_DRIVERS" || key == "IBV_DRIVERS" {
			names = append(names, strings.FieldsFunc(list, isSeparator)...)
		}
	}
	// Any file there may name it, but rxe.driver nearly always does.
	for _, pattern := range []string{"rxe.driver", "*"} {
		for _, file := range glob(filepath.Join(l.config, pattern)) {
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				text, _ := os.ReadFile(file) // libibverbs passes over one that it cannot read
				names = append(names, driversIn(string(text))...)
			}
		}
		if i := slices.IndexFunc(names, isRXE); i >= 0 {
			return names[i], true
		}
	}
	return "", false
}

// provider returns the rxe provider that is installed with the library, if it would load it.
func (l libibverbs) provider(environment []string) (string, error) {
	name, named := l.rxeName(environment)
	dir := filepath.Dir(l.path)
	found := glob(dir+"/libibverbs/librxe"+l.suffix, dir+"/librxe"+l.suffix)
	if filepath.IsAbs(name) {
		found = glob(name + l.suffix)
	}
	if found == nil {
		return "", fmt.Errorf("%s has no rxe provider, so its programs see no adapter; %s",
			l.path, providerAdvice)
	}
	if !named {
		return "", fmt.Errorf("%s does not load its rxe provider, so its programs see no adapter; "+
			"%s/rxe.driver must have the line 'driver rxe', or set RDMAV_DRIVERS=rxe", l.path, l.config)
	}
	return found[0], nil
}

// Provider returns the rxe provider of the libibverbs that programs get from this process's environment.
func Provider() (string, error) {
	dirs := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	dirs = append(dirs, "/usr/local/lib*", "/usr/lib/*", "/usr/lib*")
	for _, dir := range dirs {
		if found := glob(filepath.Join(dir, "libibverbs.so.1")); found != nil {
			return inspect(found[0]).provider(os.Environ())
		}
	}
	return "", errors.New("libibverbs is not installed; " + providerAdvice)
}

// checkProviderOf says why the libibverbs that a thread has loaded, if any, would not load rxe.
func checkProviderOf(t procmem.Thread) error {
	mappings, _ := t.Mappings() // a thread that has gone needs no provider
	find := func(prefix string) int {
		return slices.IndexFunc(mappings, func(m procmem.Mapping) bool {
			return strings.HasPrefix(filepath.Base(m.Path), prefix)
		})
	}
	library := find("libibverbs.so")
	if library < 0 || find("librxe-rdmav") >= 0 {
		return nil
	}
	_, err := inspect(mappings[library].Path).provider(t.Environment())
	return err
}
