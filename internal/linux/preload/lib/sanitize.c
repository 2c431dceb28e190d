/* The library's part of the sanitizer: stacks, and telling the engine when the program posts and waits.
 * The engine makes all the checks. */
#include <execinfo.h>
#include <signal.h>

#include "calls.h"
#include "table.h"

static VB_THREAD_LOCAL struct {
	bool has_posted;          /* and has yet to tell the engine that it waits for that */
	int fd;                   /* of the device that it has posted to */
	const void *first_polled; /* the first queue that it has found empty since it last got on, or NULL */
	bool posts_list;          /* it is inside ibv_post_send */
	int32_t refused;          /* of that list's requests */
} thread;

void vb_describe_caller(struct vb_call *call)
{
	int saved = errno;
	void *frames[VB_MAX_FRAMES];
	int depth = backtrace(frames, VB_MAX_FRAMES);
	for (int i = 0; i < depth; i++)
		call->frames[i] = (uintptr_t)frames[i];
	call->depth = (uint32_t)depth;
	errno = saved;
}

/* errno_of returns that of the system call which a signal has come at the end of, or 0. */
static int32_t errno_of(const ucontext_t *context)
{
	enum { MAX_ERRNO = 4095 };
#if defined(__x86_64__)
	vb_result result = (vb_result)context->uc_mcontext.gregs[REG_RAX];
#else
	vb_result result = (vb_result)context->uc_mcontext.regs[0];
#endif
	bool is_put_off = vb_runs_on_valgrind(); /* which delivers signals when it likes */
	return result < 0 && result >= -MAX_ERRNO && !is_put_off ? (int32_t)-result : 0;
}

/* on_unmapped records the stack of a call that has taken a region's pages away. The engine sends the signal
 * while it holds that call, with the region's device as its value. */
static void on_unmapped(int signal __attribute__((unused)), siginfo_t *info, void *context)
{
	const struct vb_device *device = info->si_code == SI_QUEUE ? vb_device(info->si_value.sival_int) : NULL;
	if (!device)
		return;
	struct vb_call call = {.op = VB_CALL_UNMAPPED, .count = errno_of(context)};
	vb_describe_caller(&call);
	vb_tell(device, &call);
}

/* handle_unmapping reports whether on_unmapped has the signal. One of the program's own keeps it. */
static bool handle_unmapping(void)
{
	struct sigaction action;
	sigaction(VB_UNMAPPED_SIGNAL, NULL, &action);
	if (action.sa_handler != SIG_DFL)
		return action.sa_sigaction == on_unmapped;
	action = (struct sigaction){.sa_sigaction = on_unmapped, .sa_flags = SA_SIGINFO | SA_RESTART};
	return sigaction(VB_UNMAPPED_SIGNAL, &action, NULL) == 0;
}

void vb_start_sanitizing(const struct vb_device *device)
{
	struct vb_tools tools = {.valgrind = vb_runs_on_valgrind(), .handles_signal = handle_unmapping()};
	void (*get_shadow_mapping)(size_t *scale, size_t *offset) = dlsym(RTLD_DEFAULT, "__asan_get_shadow_mapping");
	if (get_shadow_mapping) {
		size_t scale, offset;
		get_shadow_mapping(&scale, &offset);
		tools.shadow_scale = (uint32_t)scale;
		tools.shadow_offset = offset;
	} else {
		dlerror(); /* which the program is not to see */
	}
	struct vb_call call = {.op = VB_CALL_START, .data = (uintptr_t)&tools};
	vb_describe_caller(&call); /* the first backtrace loads a library, which a signal handler could not */
	vb_tell(device, &call);
}

/* Posting */

bool vb_describe_receiver(struct vb_device *device, struct vb_call *call)
{
	vb_describe_caller(call);
	vb_call_hash hash = call->handle;
	for (uint32_t i = 0; i < call->depth; i++)
		hash = (hash << 7 | hash >> 57) * 0x9e3779b97f4a7c15 + call->frames[i];
	_Atomic vb_call_hash *last = &device->receivers[call->handle % VB_RECEIVERS];
	return atomic_exchange_explicit(last, hash, memory_order_relaxed) != hash || vb_is_forked(device);
}

void vb_forget_receivers(struct vb_device *device)
{
	for (unsigned i = 0; i < VB_RECEIVERS; i++)
		atomic_store_explicit(&device->receivers[i], 0, memory_order_relaxed);
}

int vb_admit(const struct vb_device *device, vb_handle qp)
{
	struct vb_call call = {.op = thread.posts_list ? VB_CALL_ADMIT_SOME : VB_CALL_ADMIT_ALL_OR_NONE, .handle = qp};
	vb_describe_caller(&call);
	int error = vb_tell(device, &call);
	thread.refused = call.count;
	thread.has_posted = true;
	thread.fd = device->fd;
	thread.first_polled = NULL;
	return error;
}

int vb_post_list(vb_post_send post, struct vb_ibv_qp *qp, struct vb_ibv_send_wr *list, struct vb_ibv_send_wr **bad)
{
	thread.posts_list = true;
	thread.refused = 0;
	int error = post(qp, list, bad);
	thread.posts_list = false;
	if (thread.refused == 0)
		return error;
	/* Those are the last of what the provider has posted, which ends at its own bad request. */
	int32_t admitted = -thread.refused;
	for (const struct vb_ibv_send_wr *wr = list; wr != *bad; wr = wr->next)
		admitted++;
	for (*bad = list; admitted > 0; admitted--)
		*bad = (*bad)->next;
	return error;
}

/* Waiting */

static void tell_of_wait(const struct vb_device *device)
{
	struct vb_call call = {.op = VB_CALL_WAIT};
	vb_tell(device, &call);
	thread.has_posted = call.count != 0;
	thread.first_polled = NULL;
}

/* tell_of_fork has the engine report, once, that a forked child polls. */
static void tell_of_fork(const struct vb_device *device)
{
	static _Atomic pid_t told;
	pid_t self = (pid_t)SYSCALL(getpid, 0);
	if (atomic_exchange(&told, self) == self)
		return;
	struct vb_call call = {.op = VB_CALL_WAIT};
	vb_describe_caller(&call);
	vb_tell(device, &call);
}

/* A thread waits once it has polled a queue twice in vain. One poll may be a mere look between two jobs. */
void vb_polled(const struct vb_device *device, const void *queue, int found)
{
	if (vb_is_forked(device))
		tell_of_fork(device);
	if (found > 0) {
		thread.first_polled = NULL;
		vb_define_written(device);
	} else if (!thread.first_polled) {
		thread.first_polled = queue;
	} else if (thread.first_polled == queue && thread.has_posted) {
		tell_of_wait(device);
	}
}

void vb_about_to_sleep(void)
{
	const struct vb_device *device = thread.has_posted ? vb_device(thread.fd) : NULL;
	if (device && !vb_is_forked(device))
		tell_of_wait(device);
}
