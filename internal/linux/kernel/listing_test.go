//go:build linux

package kernel

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// list reads a directory to its end, with a buffer of a size.
func (r rig) list(fd, room int) (names []string) {
	b, addr := r.Buffer(room)
	for {
		n := r.Must(unix.SYS_GETDENTS64, fd, addr, room)
		if n == 0 {
			slices.Sort(names)
			return names
		}
		_, _, names = unix.ParseDirent(b[:n], -1, names)
	}
}

func TestTheMachinesDirectoriesListTheHostsEntriesToo(t *testing.T) {
	r := start(t)
	want := []string{"infiniband", "infiniband_mad", "infiniband_verbs", "misc", "pci_bus"}
	for _, entry := range fabrictest.Must(os.ReadDir("/sys/class")) {
		want = append(want, entry.Name())
	}
	slices.Sort(want)
	want = slices.Compact(want)

	abandoned := r.MustOpen("/sys/class", unix.O_DIRECTORY)
	_, addr := r.Buffer(40)
	r.MustFail(unix.EINVAL, unix.SYS_GETDENTS64, abandoned, addr, 8)
	r.Must(unix.SYS_GETDENTS64, abandoned, addr, 40)
	r.Must(unix.SYS_CLOSE, abandoned)

	fd := r.MustOpen("/sys/class", unix.O_DIRECTORY)
	for _, room := range []int{4096, 64} {
		if got := r.list(fd, room); !slices.Equal(got, want) {
			t.Errorf("with %d bytes it lists %q, want %q", room, got, want)
		}
		r.Must(unix.SYS_LSEEK, fd, 0, 0)
	}
	if opened, named := r.fstat(fd), r.stat("/sys/class"); opened.Ino != named.Ino || opened.Dev != named.Dev {
		t.Error("it is not the machine's directory")
	}
}

func TestAnOrdinaryDirectoryAtAReservedNumberIsListedAsItIs(t *testing.T) {
	r := start(t)
	dir := t.TempDir()
	if err := os.Mkdir(dir+"/infiniband", 0o755); err != nil {
		t.Fatal(err)
	}
	reserved := r.MustOpen("/dev", unix.O_DIRECTORY)
	r.Must(unix.SYS_DUP3, r.MustOpen(dir, unix.O_DIRECTORY), reserved, 0)
	if got := r.list(reserved, 4096); !slices.Equal(got, []string{"infiniband"}) {
		t.Errorf("it lists %q", got)
	}
}
