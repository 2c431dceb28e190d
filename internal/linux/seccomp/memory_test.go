//go:build linux

package seccomp

import (
	"encoding/binary"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
)

// actionFrom returns a filter's action for a call that is made by the instruction at an address.
func actionFrom(t *testing.T, config filterConfig, from ib.Addr, nr uint32, a args) uint32 {
	var code []bpf.Instruction
	for _, i := range config.compile() {
		code = append(code, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(code)
	if err != nil {
		t.Fatal(err)
	}
	words := []uint32{nr, auditArch, uint32(from), uint32(from >> 32)}
	for _, arg := range a {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	action, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(action)
}

func watchingMemory(ownCode ...codeRange) filterConfig {
	return filterConfig{FDRanges: fdRangesBelow(4096), Options: Options{WatchMemory: true}, ownCode: ownCode}
}

func TestOnlyCallsThatMayTakePagesAreCaught(t *testing.T) {
	const fixed = unix.MAP_PRIVATE | unix.MAP_FIXED
	watching := watchingMemory()
	plain := filterConfig{FDRanges: watching.FDRanges}
	for _, c := range []filterCase{
		{"munmap", unix.SYS_MUNMAP, args{}, caught},
		{"mremap", unix.SYS_MREMAP, args{}, caught},
		{"mprotect", unix.SYS_MPROTECT, args{}, allowed},
		{"brk", unix.SYS_BRK, args{}, allowed},
		{"mmap", unix.SYS_MMAP, args{3: unix.MAP_PRIVATE}, allowed},
		{"MAP_FIXED", unix.SYS_MMAP, args{3: fixed}, caught},
		{"MAP_FIXED_NOREPLACE", unix.SYS_MMAP, args{3: unix.MAP_FIXED_NOREPLACE}, allowed},
		{"the loader's mmap", unix.SYS_MMAP, args{3: fixed | unix.MAP_DENYWRITE}, allowed},
		{"MADV_DONTNEED", unix.SYS_MADVISE, args{2: unix.MADV_DONTNEED}, caught},
		{"MADV_DONTNEED_LOCKED", unix.SYS_MADVISE, args{2: unix.MADV_DONTNEED_LOCKED}, caught},
		{"MADV_REMOVE", unix.SYS_MADVISE, args{2: unix.MADV_REMOVE}, caught},
		{"MADV_GUARD_INSTALL", unix.SYS_MADVISE, args{2: AdviceGuardInstall}, caught},
		{"a heap that shrank", unix.SYS_MADVISE, args{2: AdviceHeapShrunk}, caught},
		{"MADV_DONTFORK", unix.SYS_MADVISE, args{2: unix.MADV_DONTFORK}, allowed},
		{"shmdt", unix.SYS_SHMDT, args{}, caught},
		{"shmat", unix.SYS_SHMAT, args{2: unix.SHM_RDONLY}, allowed},
		{"SHM_REMAP", unix.SYS_SHMAT, args{2: unix.SHM_RDONLY | shmRemap}, caught},
		{"ftruncate", unix.SYS_FTRUNCATE, args{}, caught},
		{"fallocate", unix.SYS_FALLOCATE, args{1: unix.FALLOC_FL_KEEP_SIZE}, allowed},
		{"punching", unix.SYS_FALLOCATE, args{1: unix.FALLOC_FL_KEEP_SIZE | unix.FALLOC_FL_PUNCH_HOLE}, caught},
	} {
		if got := actionFrom(t, watching, 0, c.nr, c.args); got != c.want {
			t.Errorf("%s: the action is %#x, want %#x", c.name, got, c.want)
		}
		if got := actionFrom(t, plain, 0, c.nr, c.args); got != allowed {
			t.Errorf("%s: without WatchMemory the action is %#x", c.name, got)
		}
	}
}

func TestTheSupervisorsOwnCodeChangesMappingsFreely(t *testing.T) {
	const high = 0x7f00 << 32
	config := watchingMemory(
		codeRange{first: 0x1000, last: 0x1fff},
		codeRange{first: high + 0x5000, last: high + 0x5fff},
	)
	for from, want := range map[ib.Addr]uint32{
		0xfff:         caught,
		0x1000:        allowed,
		0x1fff:        allowed,
		0x2000:        caught,
		0x5000:        caught,
		high + 0x1000: caught,
		high + 0x5000: allowed,
		high + 0x6000: caught,
	} {
		if got := actionFrom(t, config, from, unix.SYS_MUNMAP, args{}); got != want {
			t.Errorf("munmap from %v: the action is %#x, want %#x", from, got, want)
		}
	}
	if got := actionFrom(t, config, 0x1000, unix.SYS_CHDIR, args{1}); got != caught {
		t.Errorf("another call from that code has the action %#x", got)
	}
}

// A release of Go that renames these functions would leave the supervisor waiting for itself.
func TestOwnCodeHasTheRuntimesMappingCallsAndNoOtherGoCode(t *testing.T) {
	var functions []string
	ranges := findOwnCode()
	for _, r := range ranges {
		if r.first > r.last || r.first>>32 != r.last>>32 {
			t.Errorf("the filter cannot test for %v", r)
		}
		if f := runtime.FuncForPC(uintptr(r.first)); f != nil {
			functions = append(functions, strings.TrimPrefix(f.Name(), "runtime."))
		}
	}
	slices.Sort(functions)
	if got, want := slices.Compact(functions), []string{"madvise", "sysMmap", "sysMunmap"}; !slices.Equal(got, want) {
		t.Errorf("the functions are %v, want %v", got, want)
	}
	other := ib.Addr(reflect.ValueOf(unix.Munmap).Pointer())
	if got := actionFrom(t, watchingMemory(ranges...), other, unix.SYS_MUNMAP, args{}); got != caught {
		t.Errorf("a call from outside the runtime has the action %#x", got)
	}
}
