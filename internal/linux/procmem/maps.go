//go:build linux

package procmem

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Mapping is a virtual memory area: one line of /proc/PID/maps.
type Mapping struct {
	Start, End  ib.Addr
	Read, Write bool
	Path        string // of the mapped file, if there is one
}

// Mappings lists the thread's mappings, lowest first.
func (t Thread) Mappings() ([]Mapping, error) {
	text, err := os.ReadFile(t.path("maps"))
	return parseMaps(string(text)), err
}

// parseMaps reads lines such as "1000-2000 rw-p 00000000 08:01 42  /usr/bin/cat".
func parseMaps(text string) (all []Mapping) {
	for line := range strings.Lines(text) {
		first, rest, _ := strings.Cut(line, "-")
		last, rest, _ := strings.Cut(rest, " ")
		start, startErr := strconv.ParseUint(first, 16, 64)
		end, endErr := strconv.ParseUint(last, 16, 64)
		if startErr != nil || endErr != nil || start >= end || len(rest) < 2 {
			continue
		}
		m := Mapping{Start: ib.Addr(start), End: ib.Addr(end), Read: rest[0] == 'r', Write: rest[1] == 'w'}
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			m.Path = strings.TrimSuffix(rest[i:], "\n")
		}
		all = append(all, m)
	}
	return all
}

// procmapQuery is struct procmap_query.
type procmapQuery struct {
	size, flags, addr  uint64
	start, end, rights uint64 // of the mapping that is found
	_                  [7]uint64
}

// finder returns the mapping that holds an address, or the zero Mapping.
type finder func(ib.Addr) Mapping

// queryFinder uses PROCMAP_QUERY (Linux 6.11), whose cost does not grow with the process.
func queryFinder(maps int) (find finder, supported bool) {
	const (
		request  = 0xc0686611 // PROCMAP_QUERY
		readable = 1          // PROCMAP_QUERY_VMA_READABLE
		writable = 2          // PROCMAP_QUERY_VMA_WRITABLE
	)
	query := func(addr ib.Addr) (Mapping, unix.Errno) {
		q := procmapQuery{size: uint64(unsafe.Sizeof(procmapQuery{})), addr: uint64(addr)}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(maps), request, uintptr(unsafe.Pointer(&q)))
		return Mapping{
			Start: ib.Addr(q.start),
			End:   ib.Addr(q.end),
			Read:  q.rights&readable != 0,
			Write: q.rights&writable != 0,
		}, errno
	}
	find = func(addr ib.Addr) Mapping {
		m, _ := query(addr)
		return m
	}
	_, errno := query(0)
	return find, errno == 0 || errno == unix.ENOENT
}

// listFinder searches a list, for addresses that only rise.
func listFinder(all []Mapping) finder {
	return func(addr ib.Addr) Mapping {
		for len(all) > 0 && all[0].End <= addr {
			all = all[1:]
		}
		if len(all) == 0 || all[0].Start > addr {
			return Mapping{}
		}
		return all[0]
	}
}

// CheckMapped returns an error that names the first address of a range that the thread cannot
// read or, with write, cannot write.
func (t Thread) CheckMapped(start, end ib.Addr, write bool) error {
	maps, err := unix.Open(t.path("maps"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(maps)
	find, supported := queryFinder(maps)
	if !supported {
		all, err := t.Mappings()
		if err != nil {
			return err
		}
		find = listFinder(all)
	}
	return find.check(start, end, write)
}

func (find finder) check(addr, end ib.Addr, write bool) error {
	for addr < end {
		m := find(addr)
		switch {
		case m.End == 0:
			return fmt.Errorf("address %v is not mapped", addr)
		case write && !m.Write:
			return fmt.Errorf("address %v is not writable", addr)
		case !m.Read && !m.Write:
			return fmt.Errorf("address %v is not readable", addr)
		}
		addr = m.End
	}
	return nil
}
