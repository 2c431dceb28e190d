/* What the scenarios share. Each is a stock libibverbs program. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno); \
			exit(1); \
		} \
	} while (0)

/* SCENARIO defines a function that the command line can name. */
#define SCENARIO(name) \
	static void name(void); \
	__attribute__((constructor)) static void add_##name(void) { add_scenario(#name, name); } \
	static void name(void)
void add_scenario(const char *name, void (*run)(void));

#define BUFFER_SIZE (2 << 20)
#define DEPTH 127
#define QKEY 0x1234
#define ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

/* What one end tells the other. */
struct address {
	uint16_t lid;
	uint32_t qpn, rkey;
	uint64_t buffer;
};

struct end {
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	unsigned char *buffer;
	struct address peer;
	/* What connect_to uses. */
	uint16_t pkey_index;
	uint8_t timeout;
	enum ibv_mtu mtu;
	uint32_t psn;
};

struct end open_end(const char *adapter, enum ibv_qp_type type);
/* add_qp returns the same end with another QP, which uses its srq if it has one. */
struct end add_qp(struct end e, enum ibv_qp_type type);
void close_end(struct end *e);
struct address address_of(const struct end *e);
void connect_to(struct end *e, struct address peer);
void connect_pair(struct end *a, struct end *b);
void move_to(struct end *e, enum ibv_qp_state state);
enum ibv_qp_state state_of(const struct end *e);

/* post posts a signalled request for the same bytes of both buffers. */
int post_send(struct end *e, enum ibv_wr_opcode opcode, uint64_t id, size_t offset, uint32_t length);
void post_receive(struct end *e, uint64_t id, size_t offset, uint32_t length);
struct ibv_wc await_completion(struct end *e);
/* exchange sends a message from a to b, and checks both completions. */
void exchange(struct end *a, struct end *b);
enum ibv_event_type await_async_event(struct end *e);

/* await_call waits until a thread, once it has set its id, sleeps in a system call. */
void await_system_call(_Atomic pid_t *thread, long wanted);

/* A second process, with an RC connection to the first. */
struct partner {
	pid_t pid;
	int socket;
};

/* start_partner connects e to an end on hca1 in a new process, which calls run and exits. */
struct partner start_partner(struct end *e, void (*run)(struct end *e, int socket));
void finish_partner(struct partner p, int want_status);
void notify_other(int socket);
void await_other(int socket);
