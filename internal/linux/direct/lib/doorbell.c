/* The provider's doorbell, which is a write to the device. */
#include <string.h>

#include "device.h"
#include "libc.h"

/* struct ib_uverbs_post_send with its header, carrying no requests */
struct doorbell {
	uint32_t command;
	uint16_t in_words, out_words;
	vb_addr response;
	vb_handle qp;
	uint32_t requests, sges, request_size;
};

#define POST_SEND 28

HOOK(ssize_t, write, (int fd, const void *buffer, size_t size))
{
	struct vb_device *device = size == sizeof(struct doorbell) ? vb_device(fd) : NULL;
	struct doorbell bell;
	if (!device || (memcpy(&bell, buffer, size), bell.command != POST_SEND))
		return NEXT(write)(fd, buffer, size);

	const struct vb_tables *tables = device->arena.tables;
	unsigned slot = bell.qp % VB_MAX_QPS;
	int error = tables->error;
	if (!error)
		error = tables->slots[slot].handle == bell.qp ? tables->slots[slot].error : EINVAL;
	if (!error && vb_drain(device, slot))
		return (ssize_t)size;
	/* The engine also has to discard a request that is refused. */
	vb_result written = SYSCALL(write, fd, buffer, size);
	return vb_return(error ? -error : written);
}

HOOK(int, close, (int fd))
{
	vb_closing(fd);
	return NEXT(close)(fd);
}
