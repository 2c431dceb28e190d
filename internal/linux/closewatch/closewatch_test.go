//go:build linux

package closewatch

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/loop"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a watcher, and a file that is open for writing.
func start(t *testing.T) (*Watcher, *os.File) {
	w := New(new(loop.Loop))
	t.Cleanup(w.Close)
	file, err := os.Create(t.TempDir() + "/file")
	check(t, err)
	return w, file
}

func TestOnlyTheLastCloseIsReported(t *testing.T) {
	w, file := start(t)
	w.loop.Lock()
	defer w.loop.Unlock()
	closes := 0
	_, err := w.Add(file.Name(), func() { closes++ })
	check(t, err)

	duplicate, err := unix.Dup(int(file.Fd()))
	check(t, err)
	_, err = file.WriteString("x")
	check(t, err)
	check(t, file.Close())
	_, err = os.ReadFile(file.Name())
	check(t, err)
	w.Reap()
	if closes != 0 {
		t.Fatal("a close was reported while a duplicate is open")
	}

	check(t, unix.Close(duplicate))
	w.Reap()
	if closes != 1 {
		t.Errorf("%d closes were reported", closes)
	}
}

func TestACloseIsReportedInTheBackground(t *testing.T) {
	w, file := start(t)
	closed := make(chan struct{})
	w.loop.Do(func() {
		_, err := w.Add(file.Name(), sync.OnceFunc(func() { close(closed) }))
		check(t, err)
	})
	check(t, file.Close())
	select {
	case <-closed:
	case <-time.After(30 * time.Second):
		t.Error("the close was not reported")
	}
}

func TestWritesAreReportedUntilTheWatchIsRemoved(t *testing.T) {
	w, file := start(t)
	w.loop.Lock()
	defer w.loop.Unlock()
	var events []bool
	watch, err := w.AddWithWrites(file.Name(), func(closed bool) { events = append(events, closed) })
	check(t, err)
	_, err = file.WriteString("x")
	check(t, err)
	check(t, file.Close())
	w.Reap()

	check(t, os.WriteFile(file.Name(), []byte("y"), 0))
	w.Remove(watch)
	w.Reap()
	if want := []bool{false, true}; !slices.Equal(events, want) {
		t.Errorf("got %v, want a write and then a close", events)
	}
}
