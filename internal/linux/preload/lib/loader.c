/* Loading libraries, during which the loader makes caught calls. */
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

#include "sigmask.h"

/* The signals that this thread has blocked for a dlopen that has yet to run a constructor. */
static VB_THREAD_LOCAL vb_signals blocked_for_loading;

static void end_loading(void)
{
	vb_signals blocked = blocked_for_loading;
	blocked_for_loading = 0;
	vb_unblock_signals(blocked);
}

/* Each library's _init calls this, if it exists, before the library's constructors. By then the
 * loader has opened every file. Constructors start threads, which must not inherit the mask. */
HOOK(void, __gmon_start__, (void))
{
	end_loading();
}

/* is_profiled reports whether the program has its own __gmon_start__, as one built for gprof does. */
static bool is_profiled(void)
{
	Dl_info found;
	Dl_info own;
	return dladdr(dlsym(RTLD_DEFAULT, "__gmon_start__"), &found) && dladdr(end_loading, &own) &&
	       found.dli_fbase != own.dli_fbase;
}

/* A dlopen whose search path is in question. */
struct search {
	ElfW(Addr) caller;
	bool bare_name; /* it has no slash */
	bool past_program;
};

static bool contains(const struct dl_phdr_info *object, ElfW(Addr) address)
{
	for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++)
		if (p->p_type == PT_LOAD && address - (object->dlpi_addr + p->p_vaddr) < p->p_memsz)
			return true;
	return false;
}

/* find_tag returns an entry of a dynamic section, or NULL. */
static const ElfW(Dyn) *find_tag(const ElfW(Dyn) *dynamic, ElfW(Sxword) tag)
{
	for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
		if (dynamic->d_tag == tag)
			return dynamic;
	return NULL;
}

static const ElfW(Dyn) *dynamic_section(const struct dl_phdr_info *object)
{
	for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++)
		if (p->p_type == PT_DYNAMIC)
			return (const void *)(object->dlpi_addr + p->p_vaddr);
	return NULL;
}

enum verdict { UNDECIDED, SAME_SEARCH, OTHER_SEARCH };

/* compare_search looks at the objects in the order of their loading, as far as the caller. */
static int compare_search(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *data)
{
	struct search *s = data;
	const ElfW(Dyn) *dynamic = dynamic_section(object);
	bool is_program = !s->past_program;
	s->past_program = true;
	/* The program's RPATH holds for every caller, and a library's for all that it has loaded. */
	if (!is_program && find_tag(dynamic, DT_RPATH))
		return OTHER_SEARCH;
	if (!contains(object, s->caller))
		return UNDECIDED;
	const ElfW(Dyn) *flags = find_tag(dynamic, DT_FLAGS_1);
	bool has_own_path = find_tag(dynamic, DT_RUNPATH) || (flags && flags->d_un.d_val & DF_1_NODEFLIB);
	return s->bare_name && has_own_path ? OTHER_SEARCH : SAME_SEARCH;
}

/* finds_same_files reports whether a dlopen finds the same files from here as from its caller. */
__attribute__((noinline)) static bool finds_same_files(const char *name, const void *caller)
{
	/* Some compilers give every library a path, and so this one too. */
	bool we_have_a_path = find_tag(_DYNAMIC, DT_RPATH) || find_tag(_DYNAMIC, DT_RUNPATH);
	if (!name || strchr(name, '$') || we_have_a_path || is_profiled())
		return false;
	struct search s = {.caller = (ElfW(Addr))caller, .bare_name = !strchr(name, '/')};
	return dl_iterate_phdr(compare_search, &s) == SAME_SEARCH;
}

HOOK(void *, dlopen, (const char *name, int flags))
{
	vb_find_all_real();
	/* libc knows the caller by the return address, which this tail call leaves as it is. */
	if (!finds_same_files(name, __builtin_return_address(0)))
		return REAL(dlopen)(name, flags);
	blocked_for_loading |= vb_block_signals();
	void *handle = REAL(dlopen)(name, flags);
	end_loading();
	return handle;
}

/* libc loads its unwinder when a thread first exits early or is cancelled, and aborts if that
 * fails. A backtrace loads it too. */
__attribute__((noinline)) static void load_unwinder(void)
{
	static atomic_bool loaded;
	if (loaded)
		return;
	__typeof__(backtrace) *trace = FIND_REAL("backtrace", NULL);
	void *frame;
	vb_signals blocked = vb_block_signals();
	trace(&frame, 1);
	vb_unblock_signals(blocked);
	loaded = true;
}

HOOK(int, backtrace, (void **frames, int room))
{
	load_unwinder();
	return REAL(backtrace)(frames, room); /* a tail call, which adds no frame */
}

HOOK(int, pthread_cancel, (pthread_t thread))
{
	load_unwinder();
	return REAL(pthread_cancel)(thread);
}

HOOK(void, pthread_exit, (void *result))
{
	load_unwinder();
	REAL(pthread_exit)(result);
}
