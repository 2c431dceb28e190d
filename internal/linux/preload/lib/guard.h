/* Copying the program's memory without a system call, and without crashing if it is gone.
 *
 * An adapter reaches a registered region whatever has become of its mapping, so a program may have
 * unmapped or protected a buffer. And a late owner may be reading one that has been freed since its
 * request completed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* vb_guarded_copy is memcpy for a few bytes, but reports false in place of a fault. */
bool vb_guarded_copy(void *to, const void *from, size_t size);
