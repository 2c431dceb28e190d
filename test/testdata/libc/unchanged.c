/* Behaviour of libc that the preloaded library's wrappers must not change. This program passes
 * outside a fabric too. It is linked with a RUNPATH or an RPATH of $ORIGIN/plugins. */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>
#include <netdb.h>
#include <nss.h>
#include <pty.h>
#include <resolv.h>
#include <setjmp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <wordexp.h>

#include "blocked.h"

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

static sigjmp_buf escape;

static void dlopen_knows_its_caller(void)
{
	void *library = dlopen("libplugin.so", RTLD_NOW);
	CHECK(library);
	CHECK(dlclose(library) == 0);
	library = dlopen("$ORIGIN/plugins/libplugin.so", RTLD_NOW);
	CHECK(library);
	CHECK(dlclose(library) == 0);
}

static void dlerror_survives_other_calls(void)
{
	CHECK(!dlopen("./none.so", RTLD_NOW));
	CHECK(!is_blocked(SIGALRM));
	CHECK(localtime(&(time_t){0}));
	const char *message = dlerror();
	CHECK(message);
	CHECK(strstr(message, "none.so"));
}

static int jump_out(const char *path, const struct stat *st, int type)
{
	(void)path;
	(void)st;
	(void)type;
	siglongjmp(escape, 1);
}

/* on_entry starts another walk and jumps out of it, and blocks a signal for good. */
static int on_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st;
	(void)type;
	(void)place;
	CHECK(!is_blocked(SIGALRM));
	if (sigsetjmp(escape, 0) == 0)
		ftw(path, jump_out, 1);
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, SIGUSR1);
	return sigprocmask(SIG_BLOCK, &one, NULL);
}

static int on_error(const char *path, int error)
{
	(void)path;
	(void)error;
	CHECK(!is_blocked(SIGALRM));
	return 1;
}

static int choose(const struct dirent *entry)
{
	(void)entry;
	return !is_blocked(SIGALRM);
}

static void callbacks_get_signals(void)
{
	CHECK(nftw("plugins", on_entry, 4, 0) == 0);
	CHECK(is_blocked(SIGUSR1));
	CHECK(!is_blocked(SIGALRM));
	glob_t paths;
	CHECK(glob("none/*", 0, on_error, &paths) == GLOB_ABORTED);
	struct dirent **entries;
	CHECK(scandir("plugins", &entries, choose, NULL) == 3);
}

static void children_get_signals(void)
{
	wordexp_t words;
	CHECK(wordexp("$(exec grep SigBlk /proc/self/status)", &words, 0) == 0);
	CHECK(words.we_wordc == 2);
	unsigned long long blocked = strtoull(words.we_wordv[1], NULL, 16);
	CHECK((blocked & (1 << (SIGALRM - 1))) == 0);
	int master, status;
	pid_t child = forkpty(&master, NULL, NULL, NULL);
	if (child == 0)
		_exit(is_blocked(SIGALRM));
	CHECK(waitpid(child, &status, 0) == child);
	CHECK(status == 0);
}

static void on_alarm(int number)
{
	siglongjmp(escape, number);
}

/* The name server is a socket of ours that never answers, and the alarm comes with the query. */
static void an_alarm_ends_a_lookup(void)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	int server = socket(AF_INET, SOCK_DGRAM, 0);
	CHECK(bind(server, (void *)&address, sizeof address) == 0);
	CHECK(getsockname(server, (void *)&address, &(socklen_t){sizeof address}) == 0);
	CHECK(__nss_configure_lookup("hosts", "files dns") == 0);
	CHECK(res_init() == 0);
	_res.nscount = 1;
	_res.nsaddr_list[0] = address;
	_res.retrans = 30;
	signal(SIGALRM, on_alarm);
	pid_t child = fork();
	if (child == 0) {
		char query[512];
		ssize_t size = recv(server, query, sizeof query, 0);
		kill(getppid(), SIGALRM);
		_exit(!memmem(query, (size_t)size, "silent", strlen("silent")));
	}
	time_t start = time(NULL);
	struct addrinfo *found;
	if (sigsetjmp(escape, 1) == 0)
		getaddrinfo("silent.test.", NULL, NULL, &found);
	int status;
	CHECK(time(NULL) - start < _res.retrans);
	CHECK(waitpid(child, &status, 0) == child);
	CHECK(status == 0);
}

__asm__(".symver old_glob, glob@" FIRST_GLIBC);
__asm__(".symver old_realpath, realpath@" FIRST_GLIBC);
__asm__(".symver old_nftw, nftw@" FIRST_GLIBC);
__typeof__(glob) old_glob;
__typeof__(realpath) old_realpath;
__typeof__(nftw) old_nftw;

static void old_versions_are_kept(void)
{
	/* Like GNU make 4.2, this leaves gl_lstat unset. */
	glob_t paths = {.gl_stat = stat};
	CHECK(old_glob("plugins", GLOB_ALTDIRFUNC, NULL, &paths) == 0);
	CHECK(realpath(".", NULL));
#if defined(__x86_64__)
	const int unknown_flag = 1 << 20;
	CHECK(!old_realpath(".", NULL) && errno == EINVAL);
	CHECK(old_nftw("plugins", on_entry, 4, unknown_flag) == 0);
	CHECK(nftw("plugins", on_entry, 4, unknown_flag) < 0);
#endif
}

int main(void)
{
	dlerror_survives_other_calls();
	dlopen_knows_its_caller();
	callbacks_get_signals();
	children_get_signals();
	old_versions_are_kept();
	an_alarm_ends_a_lookup();
	puts("unchanged");
}
