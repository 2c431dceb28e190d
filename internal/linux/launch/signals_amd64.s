//go:build linux

#include "textflag.h"

// onSignal writes the first 24 bytes of the siginfo to signalPipe. The kernel calls it with
// the siginfo in SI.
TEXT ·onSignal(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ ·signalPipe(SB), DI
	MOVQ $24, DX
	MOVQ $1, AX // write
	SYSCALL
	RET

// afterSignal is the restorer, to which the handler returns.
TEXT ·afterSignal(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ $15, AX // rt_sigreturn
	SYSCALL
	INT  $3

TEXT ·handlers(SB), NOSPLIT, $0-16
	LEAQ ·onSignal(SB), AX
	MOVQ AX, handler+0(FP)
	LEAQ ·afterSignal(SB), AX
	MOVQ AX, restorer+8(FP)
	RET
