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
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/memcheck"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// cName turns the name of a Go field into that of the C member.
func cName(field string) string {
	switch field {
	case "Errno":
		return "error"
	case "MTUShift":
		return "mtu_shift"
	case "CQs":
		return "cqs"
	case "ToQKey":
		return "to_qkey"
	}
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	return strings.ToLower(wordStart.ReplaceAllString(field, "${1}_$2"))
}

// sharedStructs returns the Go type of each C struct, by its name less "vb_".
func sharedStructs() map[string]reflect.Type {
	return map[string]reflect.Type{
		"tables":      reflect.TypeFor[tables](),
		"slot":        reflect.TypeFor[slot](),
		"key":         reflect.TypeFor[key](),
		"journal":     reflect.TypeFor[journal](),
		"totals":      reflect.TypeFor[totals](),
		"attachment":  reflect.TypeFor[Attachment](),
		"cq_state":    reflect.TypeFor[cqState](),
		"event_route": reflect.TypeFor[eventRoute](),
		"ring":        reflect.TypeFor[rxe.Geometry](),
		"location":    reflect.TypeFor[rxe.Location](),
		"cqe":         reflect.TypeFor[rxe.CQE](),
		"notice":      reflect.TypeFor[Notice](),
		"call":        reflect.TypeFor[Call](),
		"envelope":    reflect.TypeFor[envelope](),
		"tools":       reflect.TypeFor[memcheck.Tools](),
		"range":       reflect.TypeFor[memcheck.Range](),
		"wc":          reflect.TypeFor[rxe.WC](),
	}
}

// sharedConstants returns the Go value of each C constant, by its name less "VB_".
func sharedConstants() map[string]uint64 {
	return map[string]uint64{
		"VERSION":       version,
		"MAX_QPS":       hca.MaxQPs,
		"MAX_CQS":       hca.MaxCQs,
		"KEY_SLOTS":     hca.KeySlots,
		"MAX_SGES":      hca.MaxSGEs,
		"MAX_BATCH":     maxBatch,
		"BURST_PACKETS": hca.BurstPackets,
		"MAX_INLINE":    hca.MaxInline,
		"MAX_PAYLOAD":   rxe.MaxPayload,
		"ENGINE_TAG":    uint64(rxe.EngineTag),
		"ADVANCED":      uint64(rxe.Advanced),
		"ARM_NEXT":      uint64(hca.ArmNext),

		"WINDOW_SIZE":      uint64(rxe.WindowSize),
		"WINDOWS":          rxe.Windows,
		"KEYS_OFFSET":      uint64(keysOffset),
		"CQ_STATES_OFFSET": uint64(cqStatesOffset),
		"JOURNALS_OFFSET":  uint64(journalsOffset),

		"PASS":               seccomp.PassMarker,
		"CATCH":              seccomp.CatchMarker,
		"PROBE":              seccomp.ProbeMarker,
		"PROBE_ANSWER":       seccomp.ProbeAnswer,
		"PROBE_RESERVED":     seccomp.ProbeReserved,
		"PROBE_REAL_ADAPTER": seccomp.ProbeRealAdapter,
		"PRIVATE_FIRST":      seccomp.PrivateFirst,
		"PRIVATE_END":        seccomp.PrivateEnd,
		"UVERBS":             uint64(seccomp.KindUverbs),
		"CHARDEV":            uint64(seccomp.KindCharDev),
		"EVENTS":             uint64(seccomp.KindEvents),
		"UMAD":               uint64(seccomp.KindUmad),
		"NETLINK":            uint64(seccomp.KindNetlink),
		"ROUTE":              uint64(seccomp.KindRoute),
		"ATTRIBUTE":          uint64(seccomp.KindAttribute),
		"ATTRIBUTE_RESULT":   seccomp.AttributeResult,
		"PROBE_SHOW_IPOIB":   seccomp.ProbeShowIPoIB,

		"ATTACH":                 uint64(AttachRequest),
		"ATTACH_ARENA":           uint64(attachArena),
		"ATTACH_OPEN_FD":         uint64(attachOpenFD),
		"ATTACH_REGISTER_FD":     uint64(attachRegisterFD),
		"ATTACH_RELEASE_FDS":     uint64(attachReleaseFDs),
		"ATTACH_DELIVER":         uint64(attachDeliver),
		"ATTACH_REFUSE_PAYLOADS": uint64(attachRefusePayloads),
		"ROLE_RECV_PIPE":         uint64(roleRecvPipe),
		"ROLE_SEND_ARENA":        uint64(roleSendArena),
		"ROLE_NONE":              uint64(roleCount),

		"VERBS_IOCTL":              abi.VerbsIoctl,
		"NOTICE_NONE":              uint64(noNotice),
		"NOTICE_CQ_CREATED":        uint64(cqCreated),
		"NOTICE_CQ_MUST_BE_LOCKED": uint64(cqMustBeLocked),
		"NOTICE_QP_CREATED":        uint64(qpCreated),
		"NOTICE_QP_EMPTIED":        uint64(qpEmptied),
		"NOTICE_KEY_WITHDRAWN":     uint64(keyWithdrawn),

		"FAULTS_SET":             uint64(faultsSet),
		"SANITIZED":              uint64(sanitized),
		"CALL":                   uint64(CallRequest),
		"CALL_POST_SEND":         uint64(CallPostSend),
		"CALL_POST_RECV":         uint64(CallPostRecv),
		"CALL_POST_SRQ_RECV":     uint64(CallPostSRQRecv),
		"CALL_POLL_CQ":           uint64(CallPollCQ),
		"CALL_ADMIT_SOME":        uint64(CallAdmitSome),
		"CALL_ADMIT_ALL_OR_NONE": uint64(CallAdmitAllOrNone),
		"CALL_WAIT":              uint64(CallWait),
		"CALL_UNMAPPED":          uint64(CallUnmapped),
		"CALL_WRITTEN":           uint64(CallWritten),
		"MAX_RANGES":             MaxRanges,

		"STAGE_MASK":     uint64(stageMask),
		"GRANTED":        uint64(grantedBit),
		"ONE_COMMIT":     uint64(oneCommit),
		"COMMITS_MASK":   uint64(commitsMask),
		"OWNER_SHIFT":    ownerShift,
		"COPYING":        uint64(copying),
		"COPIED":         uint64(copied),
		"PUSHING_RECV":   uint64(pushingRecv),
		"NOTIFYING_RECV": uint64(notifyingRecv),
		"RECV_DONE":      uint64(recvDone),
		"PUSHING_SEND":   uint64(pushingSend),
		"NOTIFYING_SEND": uint64(notifyingSend),
	}
}

// providerMembers returns the rxe provider's struct and member for each of the library's.
func providerMembers() map[string]string {
	return map[string]string{
		"vb_send_wqe, atomic.rkey": "rxe_send_wqe, wr.wr.atomic.rkey",
		"vb_send_wqe, ud.ah":       "rxe_send_wqe, wr.wr.ud.ah_num",
		"vb_send_wqe, rdma.rkey":   "rxe_send_wqe, wr.wr.rdma.rkey",
		"vb_send_wqe, length":      "rxe_send_wqe, dma.length",
		"vb_send_wqe, sges":        "rxe_send_wqe, dma.num_sge",
		"vb_send_wqe, data":        "rxe_send_wqe, dma.sge",
		"vb_recv_wqe, sges":        "rxe_recv_wqe, dma.num_sge",
		"vb_recv_wqe, data":        "rxe_recv_wqe, dma.sge",
		"vb_queue, consumer":       "rxe_queue_buf, consumer_index",
		"vb_queue, entries":        "rxe_queue_buf, data",
	}
}

func TestGoAndCAgree(t *testing.T) {
	var c strings.Builder
	c.WriteString("#include <stddef.h>\n#include <rdma/rdma_user_rxe.h>\n")
	c.WriteString("#include <infiniband/verbs.h>\n#include \"../preload/lib/ibverbs.h\"\n")
	assertEqual := func(a, b string) {
		fmt.Fprintf(&c, "_Static_assert(%s == %s, \"%[1]s\");\n", a, b)
	}
	for name, typ := range sharedStructs() {
		assertEqual("sizeof(struct vb_"+name+")", fmt.Sprint(typ.Size()))
		for field := range typ.Fields() {
			if field.Name != "_" {
				offset := fmt.Sprintf("offsetof(struct vb_%s, %s)", name, cName(field.Name))
				assertEqual(offset, fmt.Sprint(field.Offset))
			}
		}
	}
	for name, value := range sharedConstants() {
		assertEqual("VB_"+name, fmt.Sprint(value))
	}
	for ours, providers := range providerMembers() {
		assertEqual("offsetof(struct "+ours+")", "offsetof(struct "+providers+")")
	}
	for ours, theirs := range wrappedMembers() {
		assertEqual("offsetof(struct "+ours+")", "offsetof(struct "+theirs+")")
	}
	assertEqual("sizeof(struct vb_wc)", "sizeof(struct ibv_wc)")
	cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader(c.String())
	if output, err := cc.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// wrappedMembers returns libibverbs' struct and member for each of the library's.
func wrappedMembers() map[string]string {
	members := map[string]string{
		"vb_ibv_context, cmd_fd":  "ibv_context, cmd_fd",
		"vb_ibv_recv_wr, sg_list": "ibv_recv_wr, sg_list",
		"vb_ibv_recv_wr, num_sge": "ibv_recv_wr, num_sge",
		"vb_ibv_send_wr, next":    "ibv_send_wr, next",
		"vb_ibv_srq, handle":      "ibv_srq, handle",
		"vb_wc, payload_length":   "ibv_wc, vendor_err",
		"vb_wc, path_bits":        "ibv_wc, dlid_path_bits",
		"vb_sge, key":             "ibv_sge, lkey",
	}
	for _, name := range strings.Fields("poll_cq req_notify_cq post_srq_recv post_send post_recv") {
		members["vb_ibv_context, "+name] = "ibv_context, ops." + name
	}
	for _, name := range strings.Fields("handle status wr_id") {
		members["vb_ibv_cq, "+name] = "ibv_cq_ex, " + name
	}
	for _, name := range strings.Fields(`start_poll next_poll end_poll read_opcode read_vendor_err read_byte_len
		read_imm_data read_qp_num read_src_qp read_wc_flags read_slid read_sl read_dlid_path_bits`) {
		members["vb_ibv_cq, ex."+name] = "ibv_cq_ex, " + name
	}
	for _, name := range strings.Fields("wr_set_inline_data wr_set_inline_data_list") {
		members["vb_ibv_qp, "+name] = "ibv_qp_ex, " + name
	}
	for _, name := range strings.Fields("wr_start wr_complete wr_abort") {
		members["vb_ibv_qp, batch."+name] = "ibv_qp_ex, " + name
	}
	return members
}

func TestTablesDoNotOverlap(t *testing.T) {
	starts := []rxe.Offset{slotsOffset, keysOffset, cqStatesOffset, journalsOffset, rxe.QueuesStart}
	sizes := []uintptr{
		unsafe.Sizeof(tables{}), unsafe.Sizeof(keys{}), unsafe.Sizeof(cqStates{}), unsafe.Sizeof(journals{}),
	}
	for i, size := range sizes {
		if end := starts[i] + rxe.Offset(size); end > starts[i+1] {
			t.Errorf("the table at %#x ends at %#x, within the next", starts[i], end)
		}
	}
}
