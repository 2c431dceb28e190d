//go:build linux

package direct

import (
	"fmt"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// cName turns a Go field's name into the C one.
func cName(field string) string {
	if name, odd := map[string]string{"Errno": "error", "PSNs": "psns", "SGEs": "sges", "PKeyIndex": "pkey_index", "MTUShift": "mtu_shift", "ToQKey": "to_qkey"}[field]; odd {
		return name
	}
	return strings.ToLower(regexp.MustCompile(`([a-z])([A-Z])`).ReplaceAllString(field, "${1}_$2"))
}

func TestGoAndCAgree(t *testing.T) {
	var c strings.Builder
	c.WriteString("#include <stddef.h>\n#include <rdma/rdma_user_rxe.h>\n#include \"../preload/lib/shared.h\"\n")
	equal := func(a, b string) { fmt.Fprintf(&c, "_Static_assert(%s == %s, \"%[1]s\");\n", a, b) }
	for name, typ := range map[string]reflect.Type{
		"tables": reflect.TypeFor[tables](), "slot": reflect.TypeFor[slot](), "key": reflect.TypeFor[key](),
		"journal": reflect.TypeFor[journal](), "totals": reflect.TypeFor[totals](), "attachment": reflect.TypeFor[Attachment](),
		"signal": reflect.TypeFor[signal](), "notice": reflect.TypeFor[notice](), "ring": reflect.TypeFor[rxe.Geometry](), "wc": reflect.TypeFor[rxe.WC](),
	} {
		equal("sizeof(struct vb_"+name+")", fmt.Sprint(typ.Size()))
		for field := range typ.Fields() {
			if field.Name != "_" {
				equal(fmt.Sprintf("offsetof(struct vb_%s, %s)", name, cName(field.Name)), fmt.Sprint(field.Offset))
			}
		}
	}
	for name, value := range map[string]uint64{
		"VERSION": version, "PASS": seccomp.PassMarker, "CATCH": seccomp.CatchMarker, "MAX_QPS": hca.MaxQPs, "KEY_SLOTS": hca.KeySlots, "MAX_SGES": hca.MaxSGEs,
		"BURST_PACKETS": hca.BurstPackets, "WINDOW_SIZE": uint64(rxe.WindowSize), "WINDOWS": rxe.Windows,
		"PROBE": seccomp.ProbeMarker, "PROBE_ANSWER": seccomp.ProbeAnswer, "PROBE_RESERVED": seccomp.ProbeReserved,
		"PROBE_REAL_ADAPTER": seccomp.ProbeRealAdapter, "PRIVATE_FIRST": seccomp.PrivateFirst, "PRIVATE_END": seccomp.PrivateEnd,
		"UVERBS": uint64(seccomp.KindDevice), "CHARDEV": uint64(seccomp.KindStream), "EVENTS": uint64(seccomp.KindEvents),
		"UMAD": uint64(seccomp.KindMADs), "NETLINK": uint64(seccomp.KindNetlink), "KEYS_OFFSET": uint64(keysOffset),
		"ATTACH_ARENA": uint64(attachArena), "ATTACH_BORROW": uint64(attachBorrow), "ATTACH_KEEP": uint64(attachKeep),
		"ATTACH_RETURN": uint64(attachReturn), "NEED_RECV_PIPE": uint64(needRecvPipe), "NEED_SEND_ARENA": uint64(needSendArena),
		"NEED_NOTHING":    uint64(needs),
		"JOURNALS_OFFSET": uint64(journalsOffset), "ATTACH": uint64(AttachRequest),
		"STAGE_MASK": uint64(stageMask), "ONE_COMMIT": uint64(oneCommit), "COMMITS_MASK": uint64(commitsMask), "GRANTED": uint64(granted),
		"COPYING": uint64(copying), "COPIED": uint64(copied), "PUSHING_RECV": uint64(pushingRecv),
		"NOTIFYING_RECV": uint64(notifyingRecv), "NOTIFYING_SEND": uint64(notifyingSend), "MAX_CQS": hca.MaxCQs, "SIGNALS_OFFSET": uint64(signalsOffset),
		"RECV_DONE": uint64(recvDone), "PUSHING_SEND": uint64(pushingSend), "ARM_NEXT": uint64(hca.ArmNext),
	} {
		equal("VB_"+name, fmt.Sprint(value))
	}
	for ours, providers := range map[string]string{
		"vb_send_wqe, atomic.rkey": "rxe_send_wqe, wr.wr.atomic.rkey", "vb_send_wqe, ud.ah": "rxe_send_wqe, wr.wr.ud.ah_num",
		"vb_send_wqe, rdma.rkey": "rxe_send_wqe, wr.wr.rdma.rkey", "vb_send_wqe, length": "rxe_send_wqe, dma.length",
		"vb_send_wqe, sges": "rxe_send_wqe, dma.num_sge", "vb_send_wqe, data": "rxe_send_wqe, dma.sge",
		"vb_recv_wqe, sges": "rxe_recv_wqe, dma.num_sge", "vb_recv_wqe, data": "rxe_recv_wqe, dma.sge",
		"vb_queue, consumer": "rxe_queue_buf, consumer_index", "vb_queue, entries": "rxe_queue_buf, data",
	} {
		equal("offsetof(struct "+ours+")", "offsetof(struct "+providers+")")
	}
	cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader(c.String())
	if output, err := cc.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestTablesDoNotOverlap(t *testing.T) {
	starts := []rxe.Offset{slotsOffset, keysOffset, signalsOffset, journalsOffset, rxe.QueuesStart}
	for i, size := range []uintptr{unsafe.Sizeof(tables{}), unsafe.Sizeof(keys{}), unsafe.Sizeof(signals{}), unsafe.Sizeof(journals{})} {
		if end := starts[i] + rxe.Offset(size); end > starts[i+1] {
			t.Errorf("the table at %#x ends at %#x, within the next", starts[i], end)
		}
	}
}
