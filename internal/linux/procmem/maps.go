//go:build linux

package procmem

import (
	"errors"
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
	Start, End           ib.Addr
	Read, Write, Execute bool
	Shared               bool   // MAP_SHARED, as opposed to MAP_PRIVATE
	Path                 string // of the mapped file, if there is one
	Device, Inode        uint64 // of that file
	Offset               uint64 // of Start in that file
}

// IsOf reports whether it is a mapping of a file.
func (m Mapping) IsOf(file FileID) bool { return file == FileID{Device: m.Device, Inode: m.Inode} }

// Mappings lists the thread's mappings, lowest first.
func (t Thread) Mappings() ([]Mapping, error) {
	text, err := os.ReadFile(t.path("maps"))
	return parseMaps(string(text)), err
}

func parseMaps(text string) (all []Mapping) {
	for line := range strings.Lines(text) {
		if m, ok := parseMapping(line); ok {
			all = append(all, m)
		}
	}
	return all
}

// parseMapping reads a line such as "1000-2000 rw-p 00000000 08:01 42  /usr/bin/cat".
func parseMapping(line string) (m Mapping, ok bool) {
	fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
	if len(fields) < 5 || len(fields[1]) != len("rwxp") {
		return Mapping{}, false
	}
	first, last, _ := strings.Cut(fields[0], "-")
	start, startErr := strconv.ParseUint(first, 16, 64)
	end, endErr := strconv.ParseUint(last, 16, 64)
	offset, offsetErr := strconv.ParseUint(fields[2], 16, 64)
	inode, inodeErr := strconv.ParseUint(fields[4], 10, 64)
	majorText, minorText, _ := strings.Cut(fields[3], ":")
	major, majorErr := strconv.ParseUint(majorText, 16, 32)
	minor, minorErr := strconv.ParseUint(minorText, 16, 32)
	if errors.Join(startErr, endErr, offsetErr, inodeErr, majorErr, minorErr) != nil || start >= end {
		return Mapping{}, false
	}
	rights := fields[1]
	m = Mapping{
		Start:   ib.Addr(start),
		End:     ib.Addr(end),
		Read:    rights[0] == 'r',
		Write:   rights[1] == 'w',
		Execute: rights[2] == 'x',
		Shared:  rights[3] == 's',
		Device:  unix.Mkdev(uint32(major), uint32(minor)),
		Inode:   inode,
		Offset:  offset,
	}
	if i := strings.IndexByte(line, '/'); i >= 0 {
		m.Path = strings.TrimSuffix(line[i:], "\n")
	}
	return m, true
}

// procmapQuery is struct procmap_query.
type procmapQuery struct {
	size, flags, addr  uint64
	start, end, rights uint64 // of the mapping that is found
	_                  [7]uint64
}

// finder returns the mapping that holds an address, or the zero Mapping. Only its bounds, Read and
// Write are sure to be filled in.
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
