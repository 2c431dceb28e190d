//go:build linux

package seccomp

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// program is classic BPF. Each piece falls through unless it decides.
type program []unix.SockFilter

func statement(code uint16, k uint32) program { return program{{Code: code, K: k}} }

// The offsets in struct seccomp_data. Both architectures are little-endian, so
// an argument's low half comes first.
const (
	offsetNr   = 0
	offsetArch = 4
	offsetArgs = 16
)

func load(offset uint32) program    { return statement(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset) }
func loadArg(i uint32) program      { return load(offsetArgs + 8*i) }
func loadHighHalf(i uint32) program { return load(offsetArgs + 8*i + 4) }
func loadConstant(k uint32) program { return statement(unix.BPF_LD|unix.BPF_IMM, k) }
func and(mask uint32) program       { return statement(unix.BPF_ALU|unix.BPF_AND, mask) }

func allow() program  { return statement(unix.BPF_RET, unix.SECCOMP_RET_ALLOW) }
func notify() program { return statement(unix.BPF_RET, unix.SECCOMP_RET_USER_NOTIF) }

func fail(errno unix.Errno) program {
	return statement(unix.BPF_RET, unix.SECCOMP_RET_ERRNO|uint32(errno))
}

// when runs body if the loaded value passes a test.
func when(test uint16, k uint32, body ...program) program {
	then := slices.Concat(body...)
	if len(then) > math.MaxUint8 {
		panic("a conditional jump of BPF skips at most 255 instructions")
	}
	return append(program{{Code: unix.BPF_JMP | test, K: k, Jf: uint8(len(then))}}, then...)
}

// unless runs body if the loaded value fails a test.
func unless(test uint16, k uint32, body ...program) program {
	p := when(test, k, body...)
	p[0].Jt, p[0].Jf = p[0].Jf, 0
	return p
}
