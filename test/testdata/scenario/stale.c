/* Wrong programs that use a region whose memory has gone, and their corrections. They are for a sanitized
 * fabric, and each checks that the bug has come out. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/shm.h>

#include "rig.h"

enum { LENGTH = 64 << 10, OLD = 1, NEW = 2 };

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static struct end a;
static struct end b;

static void connect_ends(void)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
	connect_pair(&a, &b);
}

/* adopt makes some memory a's buffer. */
static void adopt(void *memory, enum ibv_access_flags paging)
{
	CHECK(memory && memory != MAP_FAILED);
	a.buffer = memset(memory, OLD, LENGTH);
	a.mr = ibv_reg_mr(a.pd, memory, LENGTH, ALL_RIGHTS | paging);
	CHECK(a.mr);
}

static void *new_pages(size_t size)
{
	return mmap(NULL, size, READ_WRITE, PRIVATE, -1, 0);
}

static void map_again(void)
{
	CHECK(mmap(a.buffer, LENGTH, READ_WRITE, PRIVATE | MAP_FIXED, -1, 0) == a.buffer);
	memset(a.buffer, NEW, LENGTH);
}

/* last_byte_sent writes a's buffer to b, and returns the last byte that has come. */
static unsigned char last_byte_sent(void)
{
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, LENGTH) == IBV_WC_SUCCESS);
	return b.buffer[LENGTH - 1];
}

SCENARIO(send_after_munmap)
{
	connect_ends();
	adopt(new_pages(LENGTH), 0);
	CHECK(munmap(a.buffer, LENGTH) == 0);
	map_again();
	CHECK(last_byte_sent() == OLD);
}

SCENARIO(receive_after_mmap)
{
	connect_ends();
	adopt(new_pages(LENGTH), 0);
	map_again();
	post_receive(&a, 0, 0, 8);
	CHECK(post_and_wait(&b, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
	CHECK(a.buffer[0] == NEW);
}

SCENARIO(be_read_after_madvise)
{
	connect_ends();
	CHECK(post_and_wait(&a, IBV_WR_RDMA_READ, 0, 8) == IBV_WC_SUCCESS);
	memset(b.buffer, OLD, LENGTH);
	CHECK(madvise(b.buffer, LENGTH, MADV_DONTNEED) == 0);
	CHECK(post_and_wait(&a, IBV_WR_RDMA_READ, 0, 8) == IBV_WC_SUCCESS);
	CHECK(a.buffer[0] == OLD && b.buffer[0] == 0);
}

SCENARIO(be_incremented_after_munmap)
{
	connect_ends();
	CHECK(munmap(b.buffer, BUFFER_SIZE) == 0);
	CHECK(increment(&a, 0, 0) == IBV_WC_SUCCESS);
	CHECK(increment(&a, 0, 0) == IBV_WC_SUCCESS && a.buffer[0] == 1);
}

SCENARIO(send_after_mremap)
{
	connect_ends();
	adopt(new_pages(2 * LENGTH), 0); /* whose second half is in the way */
	CHECK(mremap(a.buffer, LENGTH, 4 * LENGTH, MREMAP_MAYMOVE) != a.buffer);
	CHECK(last_byte_sent() == OLD);
}

SCENARIO(send_after_free)
{
	connect_ends();
	void *large = malloc(1 << 20);
	adopt(large, 0);
	free(large);
	CHECK(last_byte_sent() == OLD);
}

SCENARIO(send_after_the_heap_has_shrunk_and_grown)
{
	connect_ends();
	CHECK(mallopt(M_MMAP_MAX, 0));
	unsigned char *block = malloc(1 << 20);
	adopt(block + (1 << 19), 0);
	CHECK(ibv_dereg_mr(a.mr) == 0); /* so that the next one's record lies below the block */
	adopt(a.buffer, 0);
	free(block);
	malloc_trim(0);
	CHECK(malloc(1 << 20));
	memset(a.buffer, NEW, LENGTH);
	CHECK(last_byte_sent() != NEW);
}

SCENARIO(send_after_sbrk)
{
	connect_ends();
	adopt(sbrk(2 * LENGTH), 0);
	CHECK(sbrk(-2 * LENGTH) != (void *)-1 && sbrk(2 * LENGTH) == a.buffer);
	memset(a.buffer, NEW, LENGTH);
	CHECK(last_byte_sent() != NEW);
}

SCENARIO(send_after_shmdt)
{
	connect_ends();
	int segment = shmget(IPC_PRIVATE, LENGTH, 0600);
	adopt(shmat(segment, NULL, 0), 0);
	CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && shmdt(a.buffer) == 0);
	CHECK(last_byte_sent() == OLD);
}

static int adopt_a_file(void)
{
	connect_ends();
	int file = memfd_create("buffer", 0);
	CHECK(ftruncate(file, LENGTH) == 0);
	adopt(mmap(NULL, LENGTH, READ_WRITE, MAP_SHARED, file, 0), 0);
	return file;
}

SCENARIO(send_after_a_hole_is_punched)
{
	CHECK(fallocate(adopt_a_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, LENGTH / 2, LENGTH / 2) == 0);
	CHECK(last_byte_sent() == OLD && a.buffer[LENGTH - 1] == 0);
}

SCENARIO(send_after_ftruncate)
{
	int file = adopt_a_file();
	CHECK(ftruncate(file, 0) == 0 && ftruncate(file, LENGTH) == 0);
	CHECK(last_byte_sent() == OLD && a.buffer[0] == 0);
}

SCENARIO(change_mappings_harmlessly)
{
	int file = adopt_a_file();
	CHECK(madvise(a.buffer, LENGTH, MADV_DONTNEED) == 0 && ftruncate(file, 2 * LENGTH) == 0);
	CHECK(last_byte_sent() == OLD);

	adopt(new_pages(2 * LENGTH), 0);
	CHECK(munmap(a.buffer + LENGTH, LENGTH) == 0);
	CHECK(mremap(a.buffer, LENGTH, 2 * LENGTH, MREMAP_MAYMOVE) == a.buffer);
	CHECK(munmap(a.buffer + 1, LENGTH) < 0);
	CHECK(last_byte_sent() == OLD);

	/* A registration cache may keep a stale region, and a program may use the rest of one. */
	CHECK(munmap(a.buffer + LENGTH / 2, LENGTH / 2) == 0);
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, LENGTH / 2) == IBV_WC_SUCCESS);

	adopt(new_pages(LENGTH), IBV_ACCESS_ON_DEMAND);
	map_again();
	CHECK(last_byte_sent() == NEW);
}

SCENARIO(take_pages_under_an_interval_timer)
{
	int file = memfd_create("buffer", 0);
	count_signal(SIGALRM, 0);
	start_interval_timer(50);
	while (signals_counted < 5000) {
		void *pages = new_pages(LENGTH);
		CHECK(mmap(pages, LENGTH, READ_WRITE, PRIVATE | MAP_FIXED, -1, 0) == pages);
		CHECK(madvise(pages, LENGTH, MADV_DONTNEED) == 0);
		CHECK(mremap(pages, LENGTH, LENGTH / 2, 0) == pages);
		CHECK(munmap(pages, LENGTH / 2) == 0);
		CHECK(ftruncate(file, 0) == 0);
	}
}

/* These need AddressSanitizer. */

SCENARIO(receive_into_freed_memory)
{
	connect_ends();
	void *block = malloc(LENGTH);
	adopt(block, 0);
	post_receive(&a, 0, 0, LENGTH);
	free(block);
	CHECK(post_and_wait(&b, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
}

/* send_from_a_block sends from the start of 13 bytes, in a region that is longer. */
static void send_from_a_block(uint32_t length)
{
	connect_ends();
	a.buffer = calloc(1, 13);
	a.mr = ibv_reg_mr(a.pd, a.buffer, 16, 0);
	CHECK(a.mr && post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, length) == IBV_WC_SUCCESS);
}

SCENARIO(send_past_a_block)
{
	send_from_a_block(14);
}

SCENARIO(send_a_whole_block)
{
	send_from_a_block(13);
}

/* This one needs Valgrind. It branches on bytes that only the adapter has set or, with UNSENT, on one more. */
SCENARIO(branch_on_received_bytes)
{
	connect_ends();
	a.buffer = malloc(LENGTH);
	a.mr = ibv_reg_mr(a.pd, a.buffer, LENGTH, IBV_ACCESS_LOCAL_WRITE);
	CHECK(a.mr);
	memset(b.buffer, NEW, LENGTH);
	post_receive(&a, 0, 0, 100);
	CHECK(post_and_wait(&b, IBV_WR_SEND, 0, 50) == IBV_WC_SUCCESS);
	CHECK(await_completion(&a).byte_len == 50 && all_bytes_are(a.buffer, 50, NEW));
	CHECK(post_and_wait(&a, IBV_WR_RDMA_READ, 200, 8) == IBV_WC_SUCCESS && a.buffer[207] == NEW);
	if (getenv("UNSENT") && a.buffer[50] == NEW)
		puts("the byte after the message looks like one of it");
}

SCENARIO(fail_to_take_pages_away)
{
	connect_ends();
	adopt(new_pages(LENGTH), 0);
	CHECK(mmap(a.buffer, LENGTH, READ_WRITE, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
	CHECK(mremap(a.buffer, LENGTH, (size_t)1 << 62, MREMAP_MAYMOVE) == MAP_FAILED);
	CHECK(mlock(a.buffer, LENGTH) == 0 && madvise(a.buffer, LENGTH, MADV_DONTNEED) == -1);
	memset(a.buffer, NEW, LENGTH);
	CHECK(last_byte_sent() == NEW);
}

/* map_file_again registers the start of a file, and maps a part of that file in its place. */
static void map_file_again(off_t offset)
{
	connect_ends();
	int file = memfd_create("shared", 0);
	CHECK(ftruncate(file, 2 * LENGTH) == 0);
	adopt(mmap(NULL, LENGTH, READ_WRITE, MAP_SHARED, file, 0), 0);
	CHECK(mmap(a.buffer, LENGTH, READ_WRITE, MAP_SHARED | MAP_FIXED, file, offset) == a.buffer);
	memset(a.buffer, NEW, LENGTH);
}

SCENARIO(map_the_same_pages_again)
{
	map_file_again(0);
	CHECK(last_byte_sent() == NEW);
}

SCENARIO(send_after_mapping_other_pages_of_the_file)
{
	map_file_again(LENGTH);
	CHECK(last_byte_sent() == OLD);
}
