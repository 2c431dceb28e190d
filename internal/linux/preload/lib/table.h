/* What the library knows of each descriptor number. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "filter.h"

struct vb_device;

/* vb_kind_of returns the kind that a file's mode stands for. */
enum vb_kind vb_kind_of(mode_t mode);

/* vb_stat_kind asks the kernel what a descriptor is. */
enum vb_kind vb_stat_kind(int fd);

/* vb_kind does so only if the number has been closed or reused since the last time. */
enum vb_kind vb_kind(int fd);

/* vb_set_kind says that a number has been closed or reused, and what it now is. */
void vb_set_kind(int fd, enum vb_kind kind);

/* vb_forget says that the numbers from first to last are about to be closed. */
void vb_forget(unsigned first, unsigned last);

static inline bool vb_is_chardev(enum vb_kind kind)
{
	return kind == VB_CHARDEV || kind == VB_UMAD;
}

/* vb_shows_as_device reports whether fstat must show a kind as a character device. */
static inline bool vb_shows_as_device(enum vb_kind kind)
{
	return kind == VB_UVERBS || vb_is_chardev(kind);
}

/* vb_device returns the uverbs device that the library has attached to at a number, or NULL. */
struct vb_device *vb_device(int fd);

/* vb_set_device records the device at a number, and reports whether there was room for it. */
bool vb_set_device(int fd, struct vb_device *device);

/* vb_is_reserved reports whether the filter catches the reads and writes, or the sends and
 * receives, of a number unless they are marked. */
bool vb_is_reserved(int fd);

/* vb_machine_has_adapter reports whether the machine has a real RDMA adapter. */
bool vb_machine_has_adapter(void);

/* vb_shows_ipoib reports whether the engine rewrites what the kernel says of network interfaces,
 * as it does with --netns. */
bool vb_shows_ipoib(void);
