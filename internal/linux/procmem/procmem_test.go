//go:build linux

package procmem

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

// Old kernels need the list, so it has to agree with the query.
func TestBothWaysToCheckARange(t *testing.T) {
	self := Thread(os.Getpid())
	page := os.Getpagesize()
	b, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(unix.Mprotect(b[page:], unix.PROT_READ), unix.Mprotect(b[2*page:], unix.PROT_NONE))
	if err != nil {
		t.Fatal(err)
	}
	start := ib.Addr(uintptr(unsafe.Pointer(&b[0])))
	size := ib.Addr(page)
	for _, c := range []struct {
		start, end  ib.Addr
		write, want bool
	}{
		{start: start, end: start + size, write: true, want: true},
		{start: start, end: start + size + 1, write: true},
		{start: start, end: start + 2*size, want: true},
		{start: start, end: start + 2*size + 1},
		{start: 16, end: 17},
	} {
		all, _ := self.Mappings()
		byQuery := self.CheckMapped(c.start, c.end, c.write)
		byList := listFinder(all).check(c.start, c.end, c.write)
		if (byQuery == nil) != c.want || (byList == nil) != c.want {
			t.Errorf("%+v: %v, and by the list %v", c, byQuery, byList)
		}
	}
}

func TestAnOddCommandName(t *testing.T) {
	s := parseStat([]byte("7 (a) T (b) R 42 1 1 0 -1 0 0 0 0 0 3 4 0"))
	if s.State != 'R' || s.Parent != 42 || s.CPU.Milliseconds() != 70 {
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

func TestAnAddressSpaceEndsWithExecAndWithExit(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", `echo; read line; exec sh -c 'echo; read line'`)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	var spaces []*Process
	for i := range 2 {
		_, readErr := out.Read(make([]byte, 1))
		p, err := Open(Thread(cmd.Process.Pid))
		if err := errors.Join(readErr, err); err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		spaces = append(spaces, p)
		if !p.Alive() || spaces[0].Alive() != (i == 0) {
			t.Errorf("in program %d, its space is alive: %v, and the first one's: %v",
				i, p.Alive(), spaces[0].Alive())
		}
		if _, err := in.Write([]byte("\n")); err != nil {
			t.Fatal(err)
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	for _, p := range spaces {
		if err := p.Write(make([]byte, bulkSize), 0); !errors.Is(err, mem.ErrGone) || p.Alive() {
			t.Errorf("after the exit a write gives %v, and the space is alive: %v", err, p.Alive())
		}
	}
}
