/* The assertion of all the tests' C programs. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* CHECK ends the program unless a condition holds. Unlike assert, it always evaluates it. */
#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", __FILE__, __LINE__, \
				#condition, errno); \
			exit(1); \
		} \
	} while (0)

#define LENGTH_OF(array) (sizeof(array) / sizeof(*(array)))
