//go:build linux

package ssh

import (
	"os"
	"os/exec"
	"path/filepath"
)

// FindReal returns the program that the running one stands in for: the next of a name on PATH. It
// looks only past the running one, so that two stand-ins cannot call each other for ever.
func FindReal(name string) (path string, found bool) {
	self, _ := os.Stat("/proc/self/exe") // without it, no file is the same
	var after []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		if file, err := os.Stat(path); err == nil && os.SameFile(file, self) {
			after = nil
		} else {
			after = append(after, path)
		}
	}
	if len(after) == 0 {
		return "", false
	}
	return after[0], true
}
