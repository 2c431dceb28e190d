//go:build linux

package preload

import (
	"debug/elf"
	"encoding/binary"
	"runtime"
	"unsafe"
)

// emptyFile is the layout of a shared library that has no code, no symbol and no dependency.
type emptyFile struct {
	Header   elf.Header64
	Segments [3]elf.Prog64
	Dynamic  [6]elf.Dyn64
	Symbols  [1]elf.Sym64 // the undefined one
	Hash     [4]uint32    // the numbers of buckets and of chains, and one of each
	Strings  [8]byte
}

// Empty returns a library that every loader takes, and that does nothing. It stands in for the
// preloaded one where a container's libc may be too old for that, or not glibc.
func Empty() []byte {
	const largestPage = 64 << 10
	var f emptyFile
	size := uint64(unsafe.Sizeof(f))
	f.Header = elf.Header64{
		Ident:     [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1},
		Type:      uint16(elf.ET_DYN),
		Machine:   uint16(elf.EM_X86_64),
		Version:   uint32(elf.EV_CURRENT),
		Phoff:     uint64(unsafe.Offsetof(f.Segments)),
		Ehsize:    uint16(unsafe.Sizeof(f.Header)),
		Phentsize: uint16(unsafe.Sizeof(f.Segments[0])),
		Phnum:     uint16(len(f.Segments)),
	}
	if runtime.GOARCH == "arm64" {
		f.Header.Machine = uint16(elf.EM_AARCH64)
	}
	segment := func(typ elf.ProgType, start, size, align uint64) elf.Prog64 {
		return elf.Prog64{
			Type: uint32(typ), Flags: uint32(elf.PF_R | elf.PF_W),
			Off: start, Vaddr: start, Paddr: start, Filesz: size, Memsz: size, Align: align,
		}
	}
	f.Segments = [...]elf.Prog64{
		segment(elf.PT_LOAD, 0, size, largestPage),
		segment(elf.PT_DYNAMIC, uint64(unsafe.Offsetof(f.Dynamic)), uint64(unsafe.Sizeof(f.Dynamic)), 8),
		segment(elf.PT_GNU_STACK, 0, 0, 16), // else the stack would be made executable
	}
	f.Dynamic = [...]elf.Dyn64{
		{Tag: int64(elf.DT_HASH), Val: uint64(unsafe.Offsetof(f.Hash))},
		{Tag: int64(elf.DT_SYMTAB), Val: uint64(unsafe.Offsetof(f.Symbols))},
		{Tag: int64(elf.DT_SYMENT), Val: elf.Sym64Size},
		{Tag: int64(elf.DT_STRTAB), Val: uint64(unsafe.Offsetof(f.Strings))},
		{Tag: int64(elf.DT_STRSZ), Val: uint64(len(f.Strings))},
		{Tag: int64(elf.DT_NULL)},
	}
	f.Hash = [...]uint32{1, 1, 0, 0}
	b, _ := binary.Append(nil, binary.LittleEndian, f) // its size is fixed
	return b
}
