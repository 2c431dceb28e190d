//go:build linux

#include "textflag.h"

// onSignal writes the first 24 bytes of the siginfo to signalPipe. The kernel calls it with
// the siginfo in R1.
TEXT ·onSignal(SB), NOSPLIT|NOFRAME, $0-0
	MOVD ·signalPipe(SB), R0
	MOVD $24, R2
	MOVD $64, R8 // write
	SVC
	RET

// afterSignal is the restorer, to which the handler returns.
TEXT ·afterSignal(SB), NOSPLIT|NOFRAME, $0-0
	MOVD $139, R8 // rt_sigreturn
	SVC
	BRK

TEXT ·handlers(SB), NOSPLIT, $0-16
	MOVD $·onSignal(SB), R0
	MOVD R0, handler+0(FP)
	MOVD $·afterSignal(SB), R0
	MOVD R0, restorer+8(FP)
	RET
