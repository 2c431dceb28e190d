/* See guard.h. The copies are in assembly, so that a fault in one can be told by its address, as the kernel
 * tells those in copy_from_user. The first guarded copy installs a handler of SIGSEGV and SIGBUS, which
 * passes any other fault on to the program's own. */
#include "guard.h"

#include <signal.h>
#include <ucontext.h>

#include "device.h"
#include "libc.h"

/* These return true. A fault from vb_copy_bytes to vb_copy_failed goes on at the latter, and returns false. */
bool vb_copy_bytes(void *to, const void *from, size_t size);
bool vb_store_words(void *to, const void *from, size_t size, const _Atomic uint64_t *state, uint64_t expected,
		    void *rseq_area);
extern const char vb_copy_failed[] __attribute__((visibility("hidden")));

__asm__(".pushsection .text\n"
	".balign 16\n"
	".globl vb_copy_bytes, vb_copy_failed\n"
	".hidden vb_copy_bytes, vb_copy_failed\n"
	".type vb_copy_bytes, %function\n"
	"vb_copy_bytes:\n"
	".cfi_startproc\n"
#if defined(__x86_64__)
	"	xor %ecx, %ecx\n"
	"	jmp 2f\n"
	"1:	mov (%rsi, %rcx), %rax\n" /* eight bytes at a time */
	"	mov %rax, (%rdi, %rcx)\n"
	"	add $8, %rcx\n"
	"2:	lea 8(%rcx), %rax\n"
	"	cmp %rdx, %rax\n"
	"	jbe 1b\n"
	"	jmp 4f\n"
	"3:	movzbl (%rsi, %rcx), %eax\n" /* and then the rest */
	"	mov %al, (%rdi, %rcx)\n"
	"	inc %rcx\n"
	"4:	cmp %rdx, %rcx\n"
	"	jb 3b\n"
	"	mov $1, %eax\n"
	"	ret\n"

	/* 5 is the struct rseq_cs: the sequence runs from 6 to 8, and aborts to vb_copy_failed. */
	".pushsection .data.rel.ro, \"aw\"\n"
	".balign 32\n"
	"5:	.long 0, 0\n"
	"	.quad 6f, 8f - 6f, vb_copy_failed\n"
	".popsection\n"
	".globl vb_store_words\n"
	".hidden vb_store_words\n"
	"vb_store_words:\n"
	"	lea 5b(%rip), %rax\n"
	"	mov %rax, 8(%r9)\n" /* rseq->rseq_cs */
	"6:	cmp %r8, (%rcx)\n"
	"	jne vb_copy_failed\n"
	"	xor %ecx, %ecx\n"
	"7:	mov (%rsi, %rcx), %rax\n"
	"	mov %rax, (%rdi, %rcx)\n"
	"	add $8, %rcx\n"
	"	cmp %rdx, %rcx\n"
	"	jb 7b\n"
	"8:	mov $1, %eax\n"
	"	ret\n"
	"	.byte 0x0f, 0xb9, 0x3d\n" /* an instruction that ends in glibc's RSEQ_SIG */
	"	.long 0x53053053\n"
	"vb_copy_failed:\n"
	"	xor %eax, %eax\n"
	"	ret\n"
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
#else
	"	b 2f\n"
	"1:	ldr x3, [x1], #8\n" /* eight bytes at a time */
	"	str x3, [x0], #8\n"
	"	sub x2, x2, #8\n"
	"2:	cmp x2, #8\n"
	"	b.hs 1b\n"
	"	b 4f\n"
	"3:	ldrb w3, [x1], #1\n" /* and then the rest */
	"	strb w3, [x0], #1\n"
	"	sub x2, x2, #1\n"
	"4:	cbnz x2, 3b\n"
	"	mov w0, #1\n"
	"	ret\n"
	"vb_copy_failed:\n"
	"	mov w0, #0\n"
	"	ret\n"
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
#endif
	".cfi_endproc\n"
	".size vb_copy_bytes, . - vb_copy_bytes\n"
	".popsection\n");

/* What the program had asked for. */
static struct sigaction programs_segv, programs_bus;

/* pass_on does with a signal what the kernel would have done without the library's handler. */
static void pass_on(int signal, siginfo_t *info, void *context)
{
	const struct sigaction *action = signal == SIGSEGV ? &programs_segv : &programs_bus;
	bool was_sent = info->si_code <= 0;
	if (action->sa_handler == SIG_IGN && was_sent)
		return;
	if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
		sigaction(signal, action, NULL);
		if (was_sent) /* a fault comes again by itself */
			raise(signal);
		return;
	}
	if (action->sa_flags & (int)SA_RESETHAND)
		sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
	if (action->sa_flags & SA_SIGINFO)
		action->sa_sigaction(signal, info, context);
	else
		action->sa_handler(signal);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
	ucontext_t *interrupted = context;
	uintptr_t at = (uintptr_t)PROGRAM_COUNTER(interrupted);
	/* A fault in the restartable sequence has aborted it already. */
	bool is_in_copy = at >= (uintptr_t)vb_copy_bytes && at <= (uintptr_t)vb_copy_failed;
	if (is_in_copy && info->si_code > 0)
		PROGRAM_COUNTER(interrupted) = (intptr_t)vb_copy_failed;
	else
		pass_on(signal, info, context);
}

/* The program's mask and flags stay, since its handler runs inside the library's. */
static void install_for(int signal, struct sigaction *programs)
{
	sigaction(signal, NULL, programs);
	struct sigaction ours = *programs;
	ours.sa_sigaction = on_fault;
	ours.sa_flags = (ours.sa_flags | SA_SIGINFO) & ~(int)SA_RESETHAND;
	sigaction(signal, &ours, NULL);
}

static _Atomic bool installed;

static void install(void)
{
	install_for(SIGSEGV, &programs_segv);
	install_for(SIGBUS, &programs_bus);
	installed = true;
}

void vb_catch_faults(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (!installed)
		pthread_once(&once, install);
}

bool vb_guarded_copy(void *to, const void *from, size_t size)
{
	vb_catch_faults();
	return vb_copy_bytes(to, from, size);
}

bool vb_restartable_store(void *to, const void *from, size_t size, const _Atomic uint64_t *state, uint64_t expected)
{
#if defined(__x86_64__)
	void *area = vb_rseq_area();
	return area && vb_store_words(to, from, size, state, expected, area);
#else
	(void)to, (void)from, (void)size, (void)state, (void)expected;
	return false;
#endif
}
