/* Copying the program's memory without a system call, and without crashing if it is gone.
 *
 * An adapter reaches a registered region whatever has become of its mapping, so a program may have
 * unmapped or protected a buffer. And a late owner may be reading one that has been freed since its
 * request completed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* vb_guarded_copy is memcpy for a few bytes, but reports false in place of a fault. */
bool vb_guarded_copy(void *to, const void *from, size_t size);

/* vb_restartable_store copies some 64-bit words, provided that a state has the expected value. It does
 * so in a restartable sequence, which the kernel aborts if the thread loses its core or gets a signal
 * ("Restartable store"). It reports false then, and where there are no such sequences. */
bool vb_restartable_store(void *to, const void *from, size_t size, const _Atomic uint64_t *state, uint64_t expected);

/* vb_catch_faults makes that report false in place of a fault too. */
void vb_catch_faults(void);
