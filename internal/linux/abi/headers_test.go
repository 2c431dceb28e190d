//go:build linux

package abi

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

const includes = `#include <stddef.h>
#include <sys/socket.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_mad.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_rxe.h>
`

// assertions is C source that compiles only if the kernel's headers agree with this package.
type assertions struct{ strings.Builder }

// add asserts a constant expression of C.
func (a *assertions) add(format string, args ...any) {
	expression := fmt.Sprintf(format, args...)
	fmt.Fprintf(a, "_Static_assert(%s, %q);\n", expression, expression)
}

// check compiles the assertions, or skips the test on a machine that has no compiler or headers.
func (a *assertions) check(t *testing.T) {
	t.Helper()
	compile := func(source string) ([]byte, error) {
		cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-x", "c", "-")
		cc.Stdin = strings.NewReader(source)
		return cc.CombinedOutput()
	}
	if output, err := compile(includes); err != nil {
		t.Skipf("this needs cc and the kernel's headers: %v\n%s", err, output)
	}
	if output, err := compile(includes + a.String()); err != nil {
		t.Errorf("the kernel's headers disagree:\n%s", output)
	}
}

// layout pairs a Go structure with its C original.
type layout struct {
	value   any
	name    string
	partial bool              // the Go structure is only the start of the C one
	renamed map[string]string // the members whose names differ from the fields' tags
}

// addFields asserts the offset and the size of each field of a structure that starts at an offset
// in the C original.
func (a *assertions) addFields(t *testing.T, l layout, structure reflect.Type, offset int) {
	for field := range structure.Fields() {
		size := binary.Size(reflect.New(field.Type).Interface())
		tag := field.Tag.Get("c")
		switch {
		case tag != "":
			member := cmp.Or(l.renamed[tag], tag)
			a.add("offsetof(struct %s, %s) == %d", l.name, member, offset)
			a.add("sizeof(((struct %s *)0)->%s) == %d", l.name, member, size)
		case field.Name == "_":
		case field.Type.Kind() == reflect.Struct:
			a.addFields(t, l, field.Type, offset)
		default:
			t.Errorf("%v.%s does not name its C member", structure, field.Name)
		}
		offset += size
	}
}

func TestStructuresMatchTheKernelsHeaders(t *testing.T) {
	draining := map[string]string{"en_sqd_async_notify": "sq_draining"}
	var a assertions
	for _, l := range []layout{
		{value: Extension{}, name: "ib_uverbs_ex_modify_qp_resp"},
		{value: NoArgs{}, name: "ib_uverbs_alloc_pd"},
		{value: NoArgs{}, name: "ib_uverbs_get_context"},
		{value: NoArgs{}, name: "ib_uverbs_query_device"},
		{value: NoArgs{}, name: "ib_uverbs_create_comp_channel"},
		{value: HandleArgs{}, name: "ib_uverbs_destroy_qp"},
		{value: GetContextResp{}, name: "ib_uverbs_get_context_resp"},
		{value: DeviceAttr{}, name: "ib_uverbs_query_device_resp"},
		{value: DeviceAttrEx{}, name: "ib_uverbs_ex_query_device_resp", partial: true},
		{value: QueryPort{}, name: "ib_uverbs_query_port"},
		{value: PortAttr{}, name: "ib_uverbs_query_port_resp"},
		{value: RegMR{}, name: "ib_uverbs_reg_mr"},
		{value: RegMRResp{}, name: "ib_uverbs_reg_mr_resp"},
		{value: AllocMW{}, name: "ib_uverbs_alloc_mw"},
		{value: AllocMWResp{}, name: "ib_uverbs_alloc_mw_resp"},
		{value: CreateCQ{}, name: "ib_uverbs_create_cq"},
		{value: CreateCQEx{}, name: "ib_uverbs_ex_create_cq"},
		{value: CreateCQResp{}, name: "ib_uverbs_create_cq_resp"},
		{value: ResizeCQ{}, name: "ib_uverbs_resize_cq"},
		{value: ResizeCQResp{}, name: "ib_uverbs_resize_cq_resp"},
		{value: NotifyCQ{}, name: "ib_uverbs_req_notify_cq"},
		{value: DestroyCQResp{}, name: "ib_uverbs_destroy_cq_resp"},
		{value: QPCaps{}, name: "ib_uverbs_qp_cap"},
		{value: CreateQP{}, name: "ib_uverbs_create_qp"},
		{value: CreateQPEx{}, name: "ib_uverbs_ex_create_qp"},
		{value: CreateQPResp{}, name: "ib_uverbs_create_qp_resp"},
		{value: QPDest{}, name: "ib_uverbs_qp_dest"},
		{value: AHAttr{}, name: "ib_uverbs_ah_attr"},
		{value: CreateAH{}, name: "ib_uverbs_create_ah"},
		{value: ModifyQP{}, name: "ib_uverbs_modify_qp"},
		{value: QueryQPResp{}, name: "ib_uverbs_query_qp_resp", renamed: draining},
		{value: FullQPAttr{}, name: "ib_uverbs_qp_attr"},
		{value: Mcast{}, name: "ib_uverbs_attach_mcast"},
		{value: Mcast{}, name: "ib_uverbs_detach_mcast"},
		{value: CreateSRQ{}, name: "ib_uverbs_create_srq"},
		{value: CreateXSRQ{}, name: "ib_uverbs_create_xsrq"},
		{value: CreateSRQResp{}, name: "ib_uverbs_create_srq_resp"},
		{value: ModifySRQ{}, name: "ib_uverbs_modify_srq"},
		{value: QuerySRQResp{}, name: "ib_uverbs_query_srq_resp"},
		{value: IoctlHeader{}, name: "ib_uverbs_ioctl_hdr"},
		{value: Attr{}, name: "ib_uverbs_attr"},
		{value: GIDEntry{}, name: "ib_uverbs_gid_entry"},
		{value: AsyncEvent{}, name: "ib_uverbs_async_event_desc"},
		{value: MapInfo{}, name: "mminfo"},
		{value: MADHeader{}, name: "ib_user_mad_hdr"},
		{value: MADRegReq{}, name: "ib_user_mad_reg_req", partial: true},
		{value: MADRegReq2{}, name: "ib_user_mad_reg_req2"},
		{value: UserPathRec{}, name: "ib_user_path_rec"},
		{value: PathRecData{}, name: "ib_path_rec_data"},
		{value: CMHeader{}, name: "rdma_ucm_cmd_hdr"},
		{value: CMCreateIDArgs{}, name: "rdma_ucm_create_id"},
		{value: CMDestroyIDArgs{}, name: "rdma_ucm_destroy_id"},
		{value: CMMigrateIDArgs{}, name: "rdma_ucm_migrate_id"},
		{value: CMBindIPArgs{}, name: "rdma_ucm_bind_ip"},
		{value: CMBindArgs{}, name: "rdma_ucm_bind"},
		{value: CMResolveIPArgs{}, name: "rdma_ucm_resolve_ip"},
		{value: CMResolveAddrArgs{}, name: "rdma_ucm_resolve_addr"},
		{value: CMResolveRouteArgs{}, name: "rdma_ucm_resolve_route"},
		{value: CMListenArgs{}, name: "rdma_ucm_listen"},
		{value: CMConnParam{}, name: "rdma_ucm_conn_param"},
		{value: CMUDParam{}, name: "rdma_ucm_ud_param"},
		{value: CMECE{}, name: "rdma_ucm_ece"},
		{value: CMConnectArgs{}, name: "rdma_ucm_connect"},
		{value: CMAcceptArgs{}, name: "rdma_ucm_accept"},
		{value: CMRejectArgs{}, name: "rdma_ucm_reject"},
		{value: CMDisconnectArgs{}, name: "rdma_ucm_disconnect"},
		{value: CMNotifyArgs{}, name: "rdma_ucm_notify"},
		{value: CMInitQPAttrArgs{}, name: "rdma_ucm_init_qp_attr"},
		{value: CMJoinIPArgs{}, name: "rdma_ucm_join_ip_mcast"},
		{value: CMJoinArgs{}, name: "rdma_ucm_join_mcast"},
		{value: CMOptionArgs{}, name: "rdma_ucm_set_option"},
		{value: CMGetEventArgs{}, name: "rdma_ucm_get_event"},
		{value: CMEventResp{}, name: "rdma_ucm_event_resp"},
		{value: CMQueryArgs{}, name: "rdma_ucm_query"},
		{value: CMQueryRouteResp{}, name: "rdma_ucm_query_route_resp"},
		{value: CMQueryAddrResp{}, name: "rdma_ucm_query_addr_resp"},
		{value: CMQueryPathResp{}, name: "rdma_ucm_query_path_resp"},
	} {
		if l.partial {
			a.add("sizeof(struct %s) >= %d", l.name, binary.Size(l.value))
		} else {
			a.add("sizeof(struct %s) == %d", l.name, binary.Size(l.value))
		}
		a.addFields(t, l, reflect.TypeOf(l.value), 0)
	}
	a.check(t)
}

func TestConstantsMatchTheKernelsHeaders(t *testing.T) {
	var a assertions
	for expression, value := range map[string]uint64{
		"IB_USER_VERBS_CMD_GET_CONTEXT":         uint64(CmdGetContext),
		"IB_USER_VERBS_CMD_QUERY_DEVICE":        uint64(CmdQueryDevice),
		"IB_USER_VERBS_CMD_QUERY_PORT":          uint64(CmdQueryPort),
		"IB_USER_VERBS_CMD_ALLOC_PD":            uint64(CmdAllocPD),
		"IB_USER_VERBS_CMD_DEALLOC_PD":          uint64(CmdDeallocPD),
		"IB_USER_VERBS_CMD_CREATE_AH":           uint64(CmdCreateAH),
		"IB_USER_VERBS_CMD_DESTROY_AH":          uint64(CmdDestroyAH),
		"IB_USER_VERBS_CMD_REG_MR":              uint64(CmdRegMR),
		"IB_USER_VERBS_CMD_DEREG_MR":            uint64(CmdDeregMR),
		"IB_USER_VERBS_CMD_ALLOC_MW":            uint64(CmdAllocMW),
		"IB_USER_VERBS_CMD_DEALLOC_MW":          uint64(CmdDeallocMW),
		"IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL": uint64(CmdCreateCompChannel),
		"IB_USER_VERBS_CMD_CREATE_CQ":           uint64(CmdCreateCQ),
		"IB_USER_VERBS_CMD_RESIZE_CQ":           uint64(CmdResizeCQ),
		"IB_USER_VERBS_CMD_DESTROY_CQ":          uint64(CmdDestroyCQ),
		"IB_USER_VERBS_CMD_REQ_NOTIFY_CQ":       uint64(CmdNotifyCQ),
		"IB_USER_VERBS_CMD_CREATE_QP":           uint64(CmdCreateQP),
		"IB_USER_VERBS_CMD_QUERY_QP":            uint64(CmdQueryQP),
		"IB_USER_VERBS_CMD_MODIFY_QP":           uint64(CmdModifyQP),
		"IB_USER_VERBS_CMD_DESTROY_QP":          uint64(CmdDestroyQP),
		"IB_USER_VERBS_CMD_ATTACH_MCAST":        uint64(CmdAttachMcast),
		"IB_USER_VERBS_CMD_DETACH_MCAST":        uint64(CmdDetachMcast),
		"IB_USER_VERBS_CMD_CREATE_SRQ":          uint64(CmdCreateSRQ),
		"IB_USER_VERBS_CMD_MODIFY_SRQ":          uint64(CmdModifySRQ),
		"IB_USER_VERBS_CMD_QUERY_SRQ":           uint64(CmdQuerySRQ),
		"IB_USER_VERBS_CMD_DESTROY_SRQ":         uint64(CmdDestroySRQ),
		"IB_USER_VERBS_CMD_CREATE_XSRQ":         uint64(CmdCreateXSRQ),
		"IB_USER_VERBS_CMD_FLAG_EXTENDED":       uint64(Extended),

		"RDMA_USER_CM_CMD_CREATE_ID":     uint64(CMCreateID),
		"RDMA_USER_CM_CMD_DESTROY_ID":    uint64(CMDestroyID),
		"RDMA_USER_CM_CMD_BIND_IP":       uint64(CMBindIP),
		"RDMA_USER_CM_CMD_RESOLVE_IP":    uint64(CMResolveIP),
		"RDMA_USER_CM_CMD_RESOLVE_ROUTE": uint64(CMResolveRoute),
		"RDMA_USER_CM_CMD_QUERY_ROUTE":   uint64(CMQueryRoute),
		"RDMA_USER_CM_CMD_CONNECT":       uint64(CMConnect),
		"RDMA_USER_CM_CMD_LISTEN":        uint64(CMListen),
		"RDMA_USER_CM_CMD_ACCEPT":        uint64(CMAccept),
		"RDMA_USER_CM_CMD_REJECT":        uint64(CMReject),
		"RDMA_USER_CM_CMD_DISCONNECT":    uint64(CMDisconnect),
		"RDMA_USER_CM_CMD_INIT_QP_ATTR":  uint64(CMInitQPAttr),
		"RDMA_USER_CM_CMD_GET_EVENT":     uint64(CMGetEvent),
		"RDMA_USER_CM_CMD_GET_OPTION":    uint64(CMGetOption),
		"RDMA_USER_CM_CMD_SET_OPTION":    uint64(CMSetOption),
		"RDMA_USER_CM_CMD_NOTIFY":        uint64(CMNotify),
		"RDMA_USER_CM_CMD_JOIN_IP_MCAST": uint64(CMJoinIP),
		"RDMA_USER_CM_CMD_LEAVE_MCAST":   uint64(CMLeave),
		"RDMA_USER_CM_CMD_MIGRATE_ID":    uint64(CMMigrateID),
		"RDMA_USER_CM_CMD_QUERY":         uint64(CMQuery),
		"RDMA_USER_CM_CMD_BIND":          uint64(CMBind),
		"RDMA_USER_CM_CMD_RESOLVE_ADDR":  uint64(CMResolveAddr),
		"RDMA_USER_CM_CMD_JOIN_MCAST":    uint64(CMJoin),

		"UVERBS_OBJECT_DEVICE":            ObjectDevice,
		"UVERBS_OBJECT_MR":                ObjectMR,
		"UVERBS_METHOD_INVOKE_WRITE":      MethodInvokeWrite,
		"UVERBS_METHOD_QUERY_GID_TABLE":   MethodQueryGIDTable,
		"UVERBS_METHOD_QUERY_GID_ENTRY":   MethodQueryGIDEntry,
		"UVERBS_METHOD_GET_CONTEXT":       MethodGetContext,
		"UVERBS_OBJECT_ASYNC_EVENT":       ObjectAsyncEvent,
		"UVERBS_METHOD_ASYNC_EVENT_ALLOC": MethodAllocAsyncEvent,
		"UVERBS_METHOD_ADVISE_MR":         MethodAdviseMR,

		"UVERBS_ATTR_F_MANDATORY":                      AttrMandatory,
		"UVERBS_ATTR_CORE_IN":                          uint64(AttrCoreIn),
		"UVERBS_ATTR_CORE_OUT":                         uint64(AttrCoreOut),
		"UVERBS_ATTR_WRITE_CMD":                        uint64(AttrWriteCommand),
		"UVERBS_ATTR_UHW_IN":                           uint64(AttrDriverIn),
		"UVERBS_ATTR_UHW_OUT":                          uint64(AttrDriverOut),
		"UVERBS_ATTR_QUERY_GID_ENTRY_PORT":             uint64(AttrGIDPort),
		"UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX":        uint64(AttrGIDIndex),
		"UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS":            uint64(AttrGIDFlags),
		"UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY":       uint64(AttrGIDEntry),
		"UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE":       uint64(AttrTableEntrySize),
		"UVERBS_ATTR_QUERY_GID_TABLE_FLAGS":            uint64(AttrTableFlags),
		"UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES":     uint64(AttrTableEntries),
		"UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES": uint64(AttrTableCount),
		"UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS":     uint64(AttrCompVectors),
		"UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT":         uint64(AttrCoreSupport),
		"UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE":      uint64(AttrAsyncEventFD),
		"IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS":    SupportsOptionalMRAccess,
		"UVERBS_ATTR_ADVISE_MR_PD_HANDLE":              uint64(AttrAdvisePD),
		"UVERBS_ATTR_ADVISE_MR_ADVICE":                 uint64(AttrAdvice),
		"UVERBS_ATTR_ADVISE_MR_FLAGS":                  uint64(AttrAdviseFlags),
		"UVERBS_ATTR_ADVISE_MR_SGE_LIST":               uint64(AttrAdviseSGEs),

		"IB_USER_MAD_ABI_VERSION":      MADABI,
		"IB_USER_MAD_REGISTER_AGENT":   RegisterAgent,
		"IB_USER_MAD_REGISTER_AGENT2":  RegisterAgent2,
		"IB_USER_MAD_UNREGISTER_AGENT": UnregisterAgent,
		"IB_USER_MAD_ENABLE_PKEY":      EnablePKey,
		"IB_USER_MAD_USER_RMPP":        UserRMPP,

		"RDMA_VERBS_IOCTL":          VerbsIoctl,
		"RDMA_DRIVER_RXE":           DriverRXE,
		"IB_USER_VERBS_ABI_VERSION": VerbsABI,
		"RDMA_USER_CM_ABI_VERSION":  CMABI,
		"RDMA_MAX_PRIVATE_DATA":     MaxPrivateData,
		"IB_PATH_ALTERNATE":         PathAlternate,

		"IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL": PathPrimary,
		"sizeof(struct ib_user_mad_hdr)":                        MADHeaderSize,
		"sizeof(struct ib_user_mad_hdr_old)":                    OldMADHeaderSize,
		"offsetof(struct ib_user_mad_reg_req2, flags)":          MADRegReq2FlagsOffset,
	} {
		a.add("(%s) == %dULL", expression, value)
	}
	a.check(t)
}
