//go:build linux

package preload

// This file keeps, beside the library, the directory that goes first on a fabric's PATH.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// StandIns returns the names of the programs that the verbena binary stands in for.
func StandIns() []string { return []string{"ssh", "scp", "sftp"} }

// installedStandIns is where a package has the directory, below the parent of the binary's.
const installedStandIns = installedDir + "/bin"

// StandInDir returns a directory in which each of the [StandIns] is a link to this binary: the one
// that was installed with it, or else one in the user's cache, which it makes if need be.
func StandInDir() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	installed := filepath.Join(self, "../..", installedStandIns)
	if fitsPath(installed) && linksTo(installed, self) {
		return installed, nil
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(self))
	dir := filepath.Join(cache, fmt.Sprintf("bin-%x", sum[:8]))
	if linksTo(dir, self) {
		return dir, nil
	}
	removeDangling(cache)
	if err := makeLinks(dir, self); err != nil {
		return "", err
	}
	return dir, nil
}

// fitsPath reports whether a directory is free of the character that separates those in PATH.
func fitsPath(dir string) bool { return len(filepath.SplitList(dir)) == 1 }

// linksTo reports whether a directory's links lead to a binary. It looks at the one that is made last.
func linksTo(dir, binary string) bool {
	names := StandIns()
	linked, linkErr := os.Stat(filepath.Join(dir, names[len(names)-1]))
	wanted, err := os.Stat(binary)
	return linkErr == nil && err == nil && os.SameFile(linked, wanted)
}

// makeLinks makes the links to a binary in a directory. Another process may be making them too.
func makeLinks(dir, binary string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o755); err != nil { // whatever the umask, for programs that change users
		return err
	}
	for _, name := range StandIns() {
		if err := os.Symlink(binary, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// removeDangling removes from the cache the directories of binaries that have gone.
func removeDangling(cache string) {
	entries, _ := os.ReadDir(cache) // it is only tidying
	for _, entry := range entries {
		link := filepath.Join(cache, entry.Name(), StandIns()[0])
		isOurs, _ := filepath.Match("bin-????????????????", entry.Name()) // the pattern is valid
		target, err := os.Readlink(link)
		if !isOurs || err != nil {
			continue
		}
		if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
			_ = os.RemoveAll(filepath.Dir(link))
		}
	}
}
