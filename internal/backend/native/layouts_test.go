//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

// layout pairs a Go struct with its original in C.
type layout struct {
	goType reflect.Type
	cType  string
	// members lists each field that has a name, as GO:C, or just as GO if the names are the same.
	members string
	// allocated is set if Go allocates the struct, which must then be at least as large as C's.
	allocated bool
}

func ofC[T any](cType, members string) layout {
	return layout{goType: reflect.TypeFor[T](), cType: cType, members: members}
}

func ofGo[T any](cType, members string) layout {
	return layout{goType: reflect.TypeFor[T](), cType: cType, members: members, allocated: true}
}

func layouts() []layout {
	return []layout{
		ofC[ibvContext]("ibv_context", `device allocMW:ops.alloc_mw deallocMW:ops.dealloc_mw pollCQ:ops.poll_cq
			notifyCQ:ops.req_notify_cq postSRQRecv:ops.post_srq_recv postSend:ops.post_send
			postRecv:ops.post_recv asyncFD:async_fd`),
		ofC[ibvCompChannel]("ibv_comp_channel", "fd"),
		ofC[ibvMR]("ibv_mr", "lkey rkey"),
		ofC[ibvMW]("ibv_mw", "rkey"),
		ofC[ibvQP]("ibv_qp", "num:qp_num"),
		ofGo[ibvDeviceAttr]("ibv_device_attr", `maxWR:max_qp_wr caps:device_cap_flags maxSGE:max_sge
			maxCQE:max_cqe maxReadsIn:max_qp_rd_atom maxReadsOut:max_qp_init_rd_atom atomics:atomic_cap
			maxMW:max_mw maxSRQWR:max_srq_wr maxSRQSGE:max_srq_sge ports:phys_port_cnt`),
		ofGo[ibvPortAttr]("ibv_port_attr", `state mtu:active_mtu gids:gid_tbl_len pkeys:pkey_tbl_len lid
			smLID:sm_lid width:active_width speed:active_speed linkLayer:link_layer`),
		ofGo[ibvGIDEntry]("ibv_gid_entry", "gid gidType:gid_type"),
		ofGo[ibvSRQAttr]("ibv_srq_attr", "maxWR:max_wr maxSGE:max_sge limit:srq_limit"),
		ofGo[ibvSRQInitAttr]("ibv_srq_init_attr", "attr"),
		ofGo[ibvQPInitAttr]("ibv_qp_init_attr", "sendCQ:send_cq recvCQ:recv_cq srq caps:cap qpType:qp_type"),
		ofGo[ibvAHAttr]("ibv_ah_attr", `dgid:grh.dgid flowLabel:grh.flow_label sgidIndex:grh.sgid_index
			hopLimit:grh.hop_limit trafficClass:grh.traffic_class dlid sl pathBits:src_path_bits
			staticRate:static_rate global:is_global port:port_num`),
		ofGo[ibvQPAttr]("ibv_qp_attr", `state:qp_state mtu:path_mtu migration:path_mig_state qkey
			recvPSN:rq_psn sendPSN:sq_psn destQP:dest_qp_num access:qp_access_flags path:ah_attr
			altPath:alt_ah_attr pkeyIndex:pkey_index altPKeyIndex:alt_pkey_index
			notifyDrained:en_sqd_async_notify readsOut:max_rd_atomic readsIn:max_dest_rd_atomic
			rnrTimer:min_rnr_timer port:port_num timeout retries:retry_cnt rnrRetries:rnr_retry
			altPort:alt_port_num altTimeout:alt_timeout`),
		ofGo[ib.SGE]("ibv_sge", "Addr:addr Len:length LKey:lkey"),
		ofGo[ibvRecvWR]("ibv_recv_wr", "id:wr_id next sges:sg_list count:num_sge"),
		ofGo[ibvSendWR]("ibv_send_wr", "op:opcode flags:send_flags imm:imm_data union:wr bind:bind_mw"),
		ofGo[ibvWC]("ibv_wc", `id:wr_id status op:opcode length:byte_len imm:imm_data qp:qp_num
			sourceQP:src_qp flags:wc_flags slid sl pathBits:dlid_path_bits`),
		ofGo[ibvAsyncEvent]("ibv_async_event", "element eventType:event_type"),
		ofC[rdmaCMID]("rdma_cm_id", `verbs local:route.addr.src_storage remote:route.addr.dst_storage
			pkey:route.addr.addr.ibaddr.pkey`),
		ofGo[rdmaConnParam]("rdma_conn_param", `data:private_data length:private_data_len
			readsIn:responder_resources readsOut:initiator_depth retries:retry_count
			rnrRetries:rnr_retry_count srq qp:qp_num`),
		ofC[rdmaUDParam]("rdma_ud_param", "path:ah_attr qkey"),
		ofC[rdmaCMEvent]("rdma_cm_event", "id listener:listen_id eventType:event status conn:param.conn"),
		ofGo[umadRegAttr]("umad_reg_attr", `class:mgmt_class version:mgmt_class_version methods:method_mask
			oui rmpp:rmpp_version`),
		ofGo[umadHeader]("ib_user_mad", `status qp:addr.qpn qkey:addr.qkey lid:addr.lid sl:addr.sl
			pathBits:addr.path_bits pkeyIndex:addr.pkey_index`),
	}
}

// assertions returns C that compiles only if the two structs agree.
func (l layout) assertions(t *testing.T) string {
	var c strings.Builder
	for _, member := range strings.Fields(l.members) {
		goName, cName, differ := strings.Cut(member, ":")
		if !differ {
			cName = goName
		}
		field, found := l.goType.FieldByName(goName)
		if !found {
			t.Fatalf("%v has no field %s", l.goType, goName)
		}
		fmt.Fprintf(&c, "_Static_assert(offsetof(struct %s, %s) == %d, %q);\n", l.cType, cName, field.Offset, member)
		fmt.Fprintf(&c, "_Static_assert(sizeof(((struct %s *)0)->%s) == %d, %q);\n",
			l.cType, cName, field.Type.Size(), member)
	}
	if l.allocated {
		fmt.Fprintf(&c, "_Static_assert(sizeof(struct %s) <= %d, %[1]q);\n", l.cType, l.goType.Size())
	}
	return c.String()
}

func compile(t *testing.T, source string) ([]byte, error) {
	cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	return cc.CombinedOutput()
}

func TestLayoutsMatchTheHeaders(t *testing.T) {
	source := `
#include <stddef.h>
#include <infiniband/verbs.h>
#include <infiniband/umad.h>
#include <rdma/rdma_cma.h>
`
	if output, err := compile(t, source); err != nil {
		t.Skipf("it needs a C compiler and rdma-core's headers: %v\n%s", err, output)
	}
	for _, l := range layouts() {
		source += l.assertions(t)
	}
	if output, err := compile(t, source); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestLoadSaysWhatIsMissing(t *testing.T) {
	var f function
	for library, words := range map[string]string{
		"libverbena-absent.so": "libverbena-absent.so cannot be loaded",
		"libc.so.6":            "libc.so.6 lacks ibv_alloc_pd",
	} {
		err := load(library, map[string]*function{"ibv_alloc_pd": &f})
		if !errors.Is(err, syscall.ENOSYS) || !strings.Contains(err.Error(), words) {
			t.Errorf("loading %s gives %v", library, err)
		}
	}
}
