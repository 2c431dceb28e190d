//go:build linux

package preload

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStandInsAreLinkedOnceAndTidiedAway(t *testing.T) {
	cache, _ := useCache(t)
	self, err := os.Executable()
	check(t, err)
	ofGone := cache + "/verbena/bin-0000000000000000"
	ofOther := cache + "/verbena/bin-1111111111111111"
	check(t, makeLinks(ofGone, cache+"/gone"))
	check(t, makeLinks(ofOther, "/bin/sh"))

	dir, err := StandInDir()
	check(t, err)
	for _, name := range StandIns() {
		if target, err := os.Readlink(filepath.Join(dir, name)); target != self {
			t.Errorf("%s leads to %q: %v", name, target, err)
		}
	}
	if again, err := StandInDir(); again != dir {
		t.Errorf("the second time it gave %q and %v", again, err)
	}
	if _, err := os.Stat(ofGone); err == nil || !linksTo(ofOther, "/bin/sh") {
		t.Error("it did not remove just the links to a binary that has gone")
	}
}
