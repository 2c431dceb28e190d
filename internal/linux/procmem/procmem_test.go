//go:build linux

package procmem

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Old kernels need the list, so it has to agree with the query.
func TestBothWaysToCheckARange(t *testing.T) {
	self, page := Thread(os.Getpid()), os.Getpagesize()
	b, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil || unix.Mprotect(b[page:], unix.PROT_READ) != nil || unix.Mprotect(b[2*page:], unix.PROT_NONE) != nil {
		t.Fatal("cannot map", err)
	}
	start, size := ib.Addr(uintptr(unsafe.Pointer(&b[0]))), ib.Addr(page)
	for _, c := range []struct {
		start, end  ib.Addr
		write, want bool
	}{
		{start, start + size, true, true}, {start, start + size + 1, true, false},
		{start, start + 2*size, false, true}, {start, start + 2*size + 1, false, false}, {16, 17, false, false},
	} {
		all, _ := self.Mappings()
		if a, b := self.CheckMapped(c.start, c.end, c.write), listFinder(all).check(c.start, c.end, c.write); (a == nil) != c.want || (b == nil) != c.want {
			t.Errorf("%+v: %v, and by the list %v", c, a, b)
		}
	}
}

func TestAnOddCommandName(t *testing.T) {
	if s := parseStat([]byte("7 (a) T (b) R 42 1 1 0 -1 0 0 0 0 0 3 4 0")); s.State != 'R' || s.Parent != 42 || s.CPU.Milliseconds() != 70 {
		t.Errorf("read %+v", s)
	}
}

func FuzzProcFiles(f *testing.F) {
	f.Add("1000-2000 rw-p 0 00:00 0   /a b\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, m := range parseMaps(text) {
			if m.Start >= m.End {
				t.Errorf("read %+v", m)
			}
		}
		if s := parseStat([]byte(text)); len(text) < 25 && !s.Dead() {
			t.Errorf("read %+v", s)
		}
	})
}
