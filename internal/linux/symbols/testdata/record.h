#include <execinfo.h>
#include <stdio.h>
#include <unistd.h>

/* RECORD prints a line of return addresses, and waits for a byte of input. */
#define RECORD() \
	do { \
		void *calls[32]; \
		char byte; \
		int count = backtrace(calls, 32); \
		for (int i = 0; i < count; i++) \
			printf("%p ", calls[i]); \
		printf("\n"); \
		fflush(stdout); \
		if (read(0, &byte, 1) != 1) \
			_exit(0); \
	} while (0)

/* KEEP keeps the call before it from becoming a jump. */
#define KEEP() __asm__ volatile("")

#define INLINED static inline __attribute__((always_inline))
#define CALLED __attribute__((noinline))
