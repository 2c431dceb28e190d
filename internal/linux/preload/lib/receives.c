/* Looking at receive buffers as they are posted. A sender that puts its bytes beside the completion
 * cannot tell that their buffer is unmapped. So a device that posts such a buffer gets no more payloads,
 * and its senders find the fault as they copy ("Payloads"). */
#include "cq.h"
#include "guard.h"

#define SMALLEST_PAGE 4096

/* is_mapped reports whether the part of a buffer that a payload could go to can be read. One with a
 * bad key passes, since no sender will accept that. */
static bool is_mapped(struct vb_device *device, struct vb_sge sge)
{
	const struct vb_key *k = vb_key_of(&device->arena, sge.key);
	if (!k || sge.length == 0)
		return true;
	uint32_t reach = VB_GRH_SIZE + VB_MAX_PAYLOAD;
	vb_addr first = k->addr + (sge.addr - k->iova);
	vb_addr last = first + (sge.length < reach ? sge.length : reach) - 1;
	unsigned char byte;
	if (!vb_guarded_copy(&byte, (const void *)first, 1))
		return false;
	return first / SMALLEST_PAGE == last / SMALLEST_PAGE || vb_guarded_copy(&byte, (const void *)last, 1);
}

void vb_probe_receives(struct vb_device *device, const struct vb_ibv_recv_wr *list)
{
	if (!device || !device->process || device->refuses_payloads)
		return;
	for (const struct vb_ibv_recv_wr *wr = list; wr; wr = wr->next) {
		if (wr->num_sge > 0 && !is_mapped(device, wr->sg_list[0])) {
			vb_attach(device->fd, &(struct vb_attachment){.op = VB_ATTACH_REFUSE_PAYLOADS});
			device->refuses_payloads = true;
			return;
		}
	}
}
