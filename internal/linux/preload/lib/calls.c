/* See calls.h. */
#include "calls.h"

int vb_tell(const struct vb_device *device, struct vb_call *call)
{
	vb_result result;
	do
		result = SYSCALL(ioctl, device->fd, VB_CALL, call, device->tables->serial);
	while (result == -EINTR);
	return (int)-result;
}
