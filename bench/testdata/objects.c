/* objects channels|contexts COUNT: prints what it takes to create and destroy each of COUNT objects
 * that are all open at once. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

/* Smaller counts are repeated, so that each run makes at least this many objects. */
enum { LEAST_TOTAL = 1000 };

static void need(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static void cycle_channels(struct ibv_context *context, int count)
{
	struct ibv_comp_channel *channels[count];
	for (int i = 0; i < count; i++) {
		channels[i] = ibv_create_comp_channel(context);
		need(channels[i] != NULL, "ibv_create_comp_channel");
	}
	for (int i = 0; i < count; i++)
		need(ibv_destroy_comp_channel(channels[i]) == 0, "ibv_destroy_comp_channel");
}

static void cycle_contexts(struct ibv_context *context, int count)
{
	struct ibv_context *contexts[count];
	for (int i = 0; i < count; i++) {
		contexts[i] = ibv_open_device(context->device);
		need(contexts[i] != NULL, "ibv_open_device");
	}
	for (int i = 0; i < count; i++)
		need(ibv_close_device(contexts[i]) == 0, "ibv_close_device");
}

static double microseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
	int count = argc == 3 ? atoi(argv[2]) : 0;
	if (count < 1) {
		fputs("usage: objects channels|contexts COUNT\n", stderr);
		return 2;
	}
	void (*cycle)(struct ibv_context *, int) = cycle_contexts;
	if (strcmp(argv[1], "channels") == 0)
		cycle = cycle_channels;

	struct rlimit files;
	need(getrlimit(RLIMIT_NOFILE, &files) == 0, "getrlimit");
	files.rlim_cur = files.rlim_max;
	need(setrlimit(RLIMIT_NOFILE, &files) == 0, "setrlimit");

	struct ibv_device **devices = ibv_get_device_list(NULL);
	need(devices && devices[0], "ibv_get_device_list");
	struct ibv_context *context = ibv_open_device(devices[0]);
	need(context != NULL, "ibv_open_device");
	cycle(context, 1); /* what happens only once would favour the larger count */

	int total = 0;
	double start = microseconds();
	for (; total < LEAST_TOTAL; total += count)
		cycle(context, count);
	printf("%.2f microseconds each\n", (microseconds() - start) / total);
	return 0;
}
