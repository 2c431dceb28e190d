/* What the scenarios share. A scenario is a function that uses stock libibverbs, and that
 * `scenario NAME` runs on a fabric. It passes if it returns, and it need not free what it made. */
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

/* SCENARIO defines a function that the command line can name. */
#define SCENARIO(name) \
	static void name(void); \
	__attribute__((constructor)) static void add_##name(void) \
	{ \
		add_scenario(#name, name); \
	} \
	static void name(void)
void add_scenario(const char *name, void (*run)(void));

/* number_from_environment returns the value of a variable, or otherwise if it is not set. */
unsigned number_from_environment(const char *name, unsigned otherwise);

#define BUFFER_SIZE (2 << 20)
#define DEPTH 127 /* of each work queue */
#define QKEY 0x1234
#define ALL_RIGHTS \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC)
/* A valid key is no longer one once this bit is flipped. */
#define BAD_KEY_BIT 0x400000

/* What one end has to know about the other. */
struct address {
	uint16_t lid;
	union ibv_gid gid; /* only on RoCE */
	uint32_t qpn;
	uint32_t rkey;
	uint64_t buffer;
};

/* One end of a connection: a QP, the objects that it needs, and a registered buffer. */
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

	/* The attributes that connect_to gives the QP. A scenario may change them first. */
	uint16_t pkey_index;
	uint8_t timeout;
	enum ibv_mtu mtu;
	uint32_t psn;
	uint8_t gid_index; /* on RoCE: $GID_INDEX, or else that of RoCE v2 over IPv4 */
};

struct ibv_context *open_adapter(const char *name);
/* open_end opens an adapter, and makes an end on it whose QP is in RESET. */
struct end open_end(const char *adapter, enum ibv_qp_type type);
/* add_srq gives an end an SRQ for the QPs that add_qp makes from now on. */
void add_srq(struct end *e, uint32_t depth);
/* add_qp returns a copy of an end that has a new QP, and shares all the other objects. */
struct end add_qp(struct end e, enum ibv_qp_type type);
/* use_extended_qp gives an end a new RC QP that posts sends through ibv_wr_start, and signals them all. */
struct ibv_qp_ex *use_extended_qp(struct end *e);
void close_end(struct end *e);

bool is_roce(const struct end *e);
struct address address_of(const struct end *e);
/* path_to returns the address vector from an end to a peer: its LID, or on RoCE its GID. */
struct ibv_ah_attr path_to(const struct end *e, struct address peer);
/* connect_to takes an end's QP from RESET to RTS. */
void connect_to(struct end *e, struct address peer);
void connect_pair(struct end *a, struct end *b);
/* open_busy_pair connects new ends on hca0 and hca1, and sends some messages from a to b. So a's
 * send queue is then on the direct path, if the fabric has one. */
void open_busy_pair(struct end *a, struct end *b, enum ibv_qp_type type, int messages);
/* await_engine makes a command. Once it has answered, the engine has seen every doorbell, and has
 * granted the QP. */
void await_engine(struct end *e);
void move_to(struct end *e, enum ibv_qp_state state);
enum ibv_qp_state state_of(const struct end *e);

/* sge_of describes a part of an end's buffer. */
struct ibv_sge sge_of(const struct end *e, size_t offset, uint32_t length);
/* post_send posts a signalled request, and returns the errno of that. The offset applies to both
 * ends' buffers. The id is also the immediate data. */
int post_send(struct end *e, enum ibv_wr_opcode opcode, uint64_t id, size_t offset, uint32_t length);
/* post_receive posts to the end's SRQ if it has one, and otherwise to its QP. */
void post_receive(struct end *e, uint64_t id, size_t offset, uint32_t length);
struct ibv_wc await_completion(struct end *e);
/* post_and_wait posts a request with the id 0, and returns the status of the next completion. */
enum ibv_wc_status post_and_wait(struct end *e, enum ibv_wr_opcode opcode, size_t offset,
				 uint32_t length);
/* increment_request returns an unsignalled atomic that adds 1 to a counter in the peer's buffer. */
struct ibv_send_wr increment_request(const struct end *e, size_t counter_offset, struct ibv_sge *old_value);
/* increment posts such an atomic with a signal, and returns the status of the next completion. */
enum ibv_wc_status increment(struct end *e, size_t counter_offset, size_t old_value_offset);
/* post_datagram sends the start of an end's buffer to its peer, with a signal. */
void post_datagram(struct end *e, struct ibv_ah *path, uint32_t length);
/* exchange sends a message from a to b, and checks both completions. */
void exchange(struct end *a, struct end *b);

/* await_async_event returns the type of the next event of the end's context. */
enum ibv_event_type await_async_event(struct end *e);
/* await_cq_event takes the next event from the end's channel, and returns its CQ. */
struct ibv_cq *await_cq_event(struct end *e);
/* is_readable reports whether a read of a descriptor would return at once. */
bool is_readable(int fd);
/* all_bytes_are reports whether each of count bytes has a value. */
bool all_bytes_are(const unsigned char *bytes, size_t count, unsigned char value);

/* keep_to_one_core confines this process, and those that it starts, to the core that it is on. */
void keep_to_one_core(void);
/* count_signal installs a handler, with flags such as SA_RESTART, that adds to signals_counted. */
void count_signal(int number, int flags);
extern atomic_int signals_counted;
/* start_interval_timer raises SIGALRM at an interval below a second, or stops it for 0. */
void start_interval_timer(suseconds_t microseconds);
/* await_system_call waits until a thread, once it has stored its id, is in the wanted call. */
void await_system_call(_Atomic pid_t *thread, long wanted);

/* A second process, with an RC connection and a socket to the first. */
struct partner {
	pid_t pid;
	int socket;
};

/* start_partner connects e to an end on hca1 in a new process, which calls run and exits. */
struct partner start_partner(struct end *e, void (*run)(struct end *e, int socket));
/* finish_partner waits for the process, and checks its wait status. */
void finish_partner(struct partner p, int want_status);
/* notify_other lets the process at the other end of a socket return from one await_other. */
void notify_other(int socket);
void await_other(int socket);

/* write_until_refused is a partner that writes ones until it loses access. About half of the
 * partners write a few bytes at a time, and the others half of the buffer. */
void write_until_refused(struct end *e, int socket);
/* await_writes waits until several writes of that partner have arrived. */
void await_writes(struct end *e);
