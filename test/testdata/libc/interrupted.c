/* Calls libc's functions under an interval timer whose handler lacks SA_RESTART. Each runs in
 * several new processes, since libc opens many files only once. */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <grp.h>
#include <iconv.h>
#include <ifaddrs.h>
#include <libintl.h>
#include <locale.h>
#include <mntent.h>
#include <netdb.h>
#include <nl_types.h>
#include <nss.h>
#include <pthread.h>
#include <pty.h>
#include <pwd.h>
#include <resolv.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wordexp.h>

#include "blocked.h"

/* A small directory that exists wherever these tests run. */
#define TREE "/etc/libibverbs.d"

/* A name for shared memory that no other process uses. */
static char unique[32];

static void shared_memory(void)
{
	CHECK(close(shm_open(unique, O_RDWR | O_CREAT, 0600)) == 0);
	CHECK(shm_unlink(unique) == 0);
	sem_t *s = sem_open(unique, O_CREAT, 0600, 7);
	int value;
	CHECK(s != SEM_FAILED);
	CHECK(sem_getvalue(s, &value) == 0);
	CHECK(value == 7);
	CHECK(sem_close(s) == 0);
	CHECK(sem_unlink(unique) == 0);
}

static void fortified_readlink(void)
{
	extern ssize_t __readlinkat_chk(int, const char *, char *, size_t, size_t);
	extern ssize_t __readlink_chk(const char *, char *, size_t, size_t);
	char out[256];
	CHECK(__readlinkat_chk(AT_FDCWD, "/proc/self/exe", out, sizeof out, sizeof out) > 0);
	CHECK(__readlink_chk("/proc/self/exe", out, sizeof out, sizeof out) > 0);
}

static void hosts(void)
{
	struct addrinfo *found;
	CHECK(getaddrinfo("localhost", "ssh", &(struct addrinfo){.ai_family = AF_INET}, &found) == 0);
	char host[64], service[16];
	CHECK(getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, service, sizeof service,
			  NI_NAMEREQD) == 0);
	CHECK(strcmp(service, "ssh") == 0);
	CHECK(gethostbyname("localhost"));
	CHECK(gethostbyaddr(&((struct sockaddr_in *)found->ai_addr)->sin_addr, sizeof(struct in_addr),
			    AF_INET));
	freeaddrinfo(found);
}

static struct sockaddr_in name_server;

/* start_name_server starts a process that answers every query with the loopback address. */
static pid_t start_name_server(void)
{
	name_server = (struct sockaddr_in){.sin_family = AF_INET,
					   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int server = socket(AF_INET, SOCK_DGRAM, 0);
	CHECK(bind(server, (void *)&name_server, sizeof name_server) == 0);
	CHECK(getsockname(server, (void *)&name_server, &(socklen_t){sizeof name_server}) == 0);
	pid_t child = fork();
	if (child != 0)
		return child;
	for (;;) {
		static const unsigned char record[] = {
			0xc0, 12,     /* a pointer to the name in the question */
			0, T_A,       /* the type */
			0, C_IN,      /* the class */
			0, 0, 0, 0,   /* the time to live */
			0, 4,         /* the length of the address */
			127, 0, 0, 1,
		};
		union {
			HEADER header;
			unsigned char bytes[PACKETSZ + sizeof record];
		} message;
		struct sockaddr_in from;
		ssize_t size = recvfrom(server, &message, PACKETSZ, 0, (void *)&from,
					&(socklen_t){sizeof from});
		CHECK(size > 0);
		message.header.qr = 1; /* a response */
		message.header.ra = 1; /* recursion is available */
		message.header.ancount = htons(1);
		memcpy(message.bytes + size, record, sizeof record);
		sendto(server, &message, (size_t)size + sizeof record, 0, (void *)&from, sizeof from);
	}
}

static void remote_hosts(void)
{
	if (!(_res.options & RES_INIT)) { /* no query may go elsewhere */
		sigset_t all, old;
		sigfillset(&all);
		sigprocmask(SIG_BLOCK, &all, &old);
		CHECK(__nss_configure_lookup("hosts", "files dns") == 0);
		CHECK(res_init() == 0);
		sigprocmask(SIG_SETMASK, &old, NULL);
	}
	_res.nscount = 1;
	_res.nsaddr_list[0] = name_server;
	_res.options &= ~RES_USE_EDNS0;
	struct addrinfo *found;
	struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
	CHECK(getaddrinfo("far.test.", "ssh", &hints, &found) == 0);
	CHECK(gethostbyname("far.test."));
}

static void databases(void)
{
	gid_t groups[64];
	int count = 64;
	CHECK(getpwnam("root"));
	CHECK(getgrgid(0));
	CHECK(getgrouplist("root", 0, groups, &count) > 0);
	CHECK(getservbyname("ssh", "tcp"));
	CHECK(getservbyport(htons(22), NULL));
	CHECK(getprotobyname("tcp"));
	setpwent();
	CHECK(getpwent());
	endpwent();
	CHECK(getgrent());
	endgrent();
}

static void interfaces(void)
{
	struct ifaddrs *all;
	CHECK(getifaddrs(&all) == 0);
	freeifaddrs(all);
}

/* How often the walks have come across rxe.driver. */
static int seen;

static int on_ftw_entry(const char *path, const struct stat *st __attribute__((unused)), int type)
{
	if (type == FTW_F && strstr(path, "/rxe.driver"))
		seen++;
	return type == FTW_NS || type == FTW_DNR;
}

static int on_nftw_entry(const char *path, const struct stat *st, int type,
			 struct FTW *place __attribute__((unused)))
{
	return on_ftw_entry(path, st, type);
}

static void walks(void)
{
	seen = 0;
	CHECK(ftw(TREE, on_ftw_entry, 4) == 0);
	CHECK(nftw(TREE, on_nftw_entry, 4, FTW_PHYS) == 0);
	FTS *walk = fts_open((char *[]){TREE, NULL}, FTS_PHYSICAL, NULL);
	CHECK(walk);
	for (FTSENT *entry = fts_read(walk); entry; entry = fts_read(walk))
		if (entry->fts_info == FTS_F && strcmp(entry->fts_name, "rxe.driver") == 0)
			seen++;
	CHECK(fts_close(walk) == 0);
	CHECK(seen == 3);
}

static void listings(void)
{
	struct dirent **entries;
	CHECK(scandir(TREE, &entries, NULL, alphasort) > 2);
	CHECK(scandirat(AT_FDCWD, TREE, &entries, NULL, NULL) > 2);
	glob_t paths;
	CHECK(glob(TREE "/rx*", 0, NULL, &paths) == 0);
	wordexp_t words;
	CHECK(wordexp(TREE "/rx*", &words, 0) == 0);
	CHECK(strcmp(words.we_wordv[0], TREE "/rxe.driver") == 0);
}

static void files(void)
{
	CHECK(close(creat("made", 0600)) == 0);
	CHECK(ftok("made", 1) != -1);
	CHECK(fclose(freopen("made", "r", tmpfile())) == 0);
	CHECK(endmntent(setmntent("/proc/mounts", "r")) == 1);
}

static void libraries(void)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	CHECK(library);
	CHECK(dlclose(library) == 0);
	library = dlopen("./plugins/libplugin.so", RTLD_NOW);
	CHECK(library);
	CHECK(dlclose(library) == 0);
}

static void unwinder(void)
{
	void *frames[4];
	CHECK(backtrace(frames, 4) > 1);
}

static void locales(void)
{
	CHECK(iconv_close(iconv_open("KOI8-R", "UTF-8")) == 0);
	CHECK(setlocale(LC_ALL, "C.UTF-8"));
}

static void zones(void)
{
	struct tm parts;
	CHECK(setenv("TZ", ":Asia/Tokyo", 1) == 0);
	CHECK(localtime_r(&(time_t){0}, &parts)->tm_hour == 9);
	CHECK(setenv("TZ", ":Europe/Paris", 1) == 0);
	CHECK(localtime(&(time_t){0})->tm_hour == 1);
	CHECK(setenv("TZ", ":Asia/Tokyo", 1) == 0);
	tzset();
	CHECK(timezone == -9 * 3600);
}

static void terminals(void)
{
	int master, slave;
	CHECK(openpty(&master, &slave, NULL, NULL, NULL) == 0);
	CHECK(ttyname(slave));
	CHECK(close(master) == 0);
	CHECK(close(slave) == 0);
}

static void system_facts(void)
{
	pthread_attr_t attr;
	struct rlimit limit;
	CHECK(pthread_getattr_np(pthread_self(), &attr) == 0);
	CHECK(getrlimit(RLIMIT_LOCKS, &limit) == 0);
	errno = 0;
	CHECK(sysconf(_SC_NPROCESSORS_ONLN) > 0);
	CHECK(sysconf(_SC_NGROUPS_MAX) > 0 && errno != EINTR);
	CHECK(getlogin() || errno != EINTR);
	CHECK(catopen("/none/none", 0) == (nl_catd)-1 && errno == ENOENT);
}

static int wait_for(pid_t child)
{
	int status;
	while (waitpid(child, &status, 0) < 0)
		CHECK(errno == EINTR);
	return status;
}

static void spawning(void)
{
	posix_spawn_file_actions_t actions;
	pid_t child;
	CHECK(posix_spawn_file_actions_init(&actions) == 0);
	CHECK(posix_spawn_file_actions_addopen(&actions, 0, "/etc/passwd", O_RDONLY, 0) == 0);
	CHECK(posix_spawn(&child, "/bin/true", &actions, NULL, (char *[]){"true", NULL}, NULL) == 0);
	CHECK(wait_for(child) == 0);
}

static void on_signal(int number __attribute__((unused)))
{
}

/* repeat calls a function while a signal keeps coming. */
static void repeat(void (*function)(void), int number)
{
	enum { ROUNDS = 12, INTERVAL_NS = 50000 };
	timer_t timer;
	snprintf(unique, sizeof unique, "/interrupted-%d", getpid());
	CHECK(sigaction(number, &(struct sigaction){.sa_handler = on_signal}, NULL) == 0);
	CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = number}, &timer) == 0);
	struct itimerspec times = {
		.it_interval.tv_nsec = INTERVAL_NS,
		.it_value.tv_nsec = INTERVAL_NS,
	};
	CHECK(timer_settime(timer, 0, &times, NULL) == 0);
	for (int i = 0; i < ROUNDS; i++)
		function();
	CHECK(!is_blocked(number));
}

int main(void)
{
	enum { PROCESSES = 10 };
	void (*const functions[])(void) = {
		shared_memory, fortified_readlink, hosts,	 remote_hosts, databases, interfaces,
		walks,	       listings,	   files,	 libraries,    unwinder,  locales,
		zones,	       terminals,	   system_facts, spawning,
	};
	pid_t server = start_name_server();
	int failed = 0;
	for (size_t i = 0; i < LENGTH_OF(functions); i++) {
		for (int j = 0; j < PROCESSES; j++) {
			pid_t child = fork();
			if (child == 0) {
				repeat(functions[i], j % 2 ? SIGHUP : SIGALRM);
				_exit(0);
			}
			if (wait_for(child) != 0)
				failed++;
		}
	}
	kill(server, SIGKILL);
	printf("%d processes failed\n", failed);
	return failed != 0;
}
