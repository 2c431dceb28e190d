//go:build linux

package preload

import (
	"os"
	"testing"
)

func TestTheEmptyLibraryLoads(t *testing.T) {
	path := t.TempDir() + "/empty.so"
	for size, want := range map[int]bool{len(Empty()): true, 40: false} {
		if err := os.WriteFile(path, Empty()[:size], 0o644); err != nil {
			t.Fatal(err)
		}
		if loads(path) != want {
			t.Errorf("its first %d bytes load: %v", size, !want)
		}
	}
}
