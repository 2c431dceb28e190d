//go:build linux

package seccomp

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// program is a piece of classic BPF. Pieces are concatenated, and each falls through to the next
// unless it returns an action.
type program []unix.SockFilter

func statement(code uint16, k uint32) program { return program{{Code: code, K: k}} }

// The offsets in struct seccomp_data. Both architectures are little-endian, so
// an argument's low half comes first.
const (
	offsetNr   = 0
	offsetArch = 4
	offsetIP   = 8
	offsetArgs = 16
)

// load loads a 32-bit word of struct seccomp_data into the accumulator.
func load(offset uint32) program { return statement(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset) }

func loadLowHalf(arg uint32) program  { return load(offsetArgs + 8*arg) }
func loadHighHalf(arg uint32) program { return load(offsetArgs + 8*arg + 4) }
func loadConstant(k uint32) program   { return statement(unix.BPF_LD|unix.BPF_IMM, k) }
func and(mask uint32) program         { return statement(unix.BPF_ALU|unix.BPF_AND, mask) }

// allow lets the kernel carry the system call out.
func allow() program { return statement(unix.BPF_RET, unix.SECCOMP_RET_ALLOW) }

// notify blocks the caller and sends its system call to the supervisor.
func notify() program { return statement(unix.BPF_RET, unix.SECCOMP_RET_USER_NOTIF) }

// fail makes the system call fail without being carried out.
func fail(errno unix.Errno) program {
	return statement(unix.BPF_RET, unix.SECCOMP_RET_ERRNO|uint32(errno))
}

// when runs body if the accumulator passes a test against k, such as BPF_JEQ.
func when(test uint16, k uint32, body ...program) program {
	then := slices.Concat(body...)
	if len(then) > math.MaxUint8 {
		panic("a conditional jump of BPF skips at most 255 instructions")
	}
	return append(program{{Code: unix.BPF_JMP | test, K: k, Jf: uint8(len(then))}}, then...)
}

// unless runs body if the accumulator fails a test against k.
func unless(test uint16, k uint32, body ...program) program {
	p := when(test, k, body...)
	p[0].Jt, p[0].Jf = p[0].Jf, 0
	return p
}
