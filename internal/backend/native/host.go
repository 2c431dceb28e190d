//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// ibverbs is libibverbs.
type ibverbs struct {
	list, freeList, name, guid, index, open, close       function
	queryDevice, queryPort, queryGID, queryPKey          function
	allocPD, deallocPD, regMR, deregMR, newAH, destroyAH function
	newChannel, destroyChannel, newCQ, destroyCQ         function
	newSRQ, modifySRQ, destroySRQ                        function
	newQP, modifyQP, queryQP, destroyQP                  function
	getCQEvent, ackCQEvents, getEvent, ackEvent          function
}

type host struct {
	lib ibverbs
	cm  manager
}

// NewHost loads libibverbs.
func NewHost() (backend.Host, error) {
	h := new(host)
	l := &h.lib
	return h, load("libibverbs.so.1", map[string]*function{
		"ibv_get_device_list": &l.list, "ibv_free_device_list": &l.freeList, "ibv_get_device_name": &l.name, "ibv_get_device_guid": &l.guid,
		"ibv_get_device_index": &l.index, "ibv_open_device": &l.open, "ibv_close_device": &l.close,
		"ibv_query_device": &l.queryDevice, "ibv_query_port": &l.queryPort, "_ibv_query_gid_ex": &l.queryGID, "ibv_query_pkey": &l.queryPKey,
		"ibv_alloc_pd": &l.allocPD, "ibv_dealloc_pd": &l.deallocPD, "ibv_reg_mr": &l.regMR, "ibv_dereg_mr": &l.deregMR,
		"ibv_create_ah": &l.newAH, "ibv_destroy_ah": &l.destroyAH, "ibv_create_comp_channel": &l.newChannel, "ibv_destroy_comp_channel": &l.destroyChannel,
		"ibv_create_cq": &l.newCQ, "ibv_destroy_cq": &l.destroyCQ, "ibv_create_srq": &l.newSRQ, "ibv_modify_srq": &l.modifySRQ, "ibv_destroy_srq": &l.destroySRQ,
		"ibv_create_qp": &l.newQP, "ibv_modify_qp": &l.modifyQP, "ibv_query_qp": &l.queryQP, "ibv_destroy_qp": &l.destroyQP,
		"ibv_get_cq_event": &l.getCQEvent, "ibv_ack_cq_events": &l.ackCQEvents, "ibv_get_async_event": &l.getEvent, "ibv_ack_async_event": &l.ackEvent,
	})
}

func (l *ibverbs) nameOf(device *opaque) string {
	name, _ := object[byte](l.name, ptr(device)) // it has one
	return goString(name)
}

// adapters shows the list to a function, during which its devices are valid.
func (l *ibverbs) adapters(each func(*opaque, backend.Adapter)) (all []backend.Adapter, err error) {
	var n int32
	list, err := object[*opaque](l.list, ptr(&n))
	if errors.Is(err, syscall.ENOSYS) { // the kernel has no RDMA
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer l.freeList.do(ptr(list))
	for _, device := range unsafe.Slice(list, n) {
		guid := binary.NativeEndian.AppendUint64(nil, l.guid.word(addressOf(device)))
		index, _ := l.index.number(ptr(device))
		all = append(all, backend.Adapter{Name: l.nameOf(device), GUID: ib.GUID(binary.BigEndian.Uint64(guid)), Arrival: uint32(index)})
		each(device, all[len(all)-1])
	}
	return all, nil
}

// Adapters is asked again after a while, since Linux before 6.12 tells only udev of arrivals.
func (h *host) Adapters() ([]backend.Adapter, <-chan struct{}, error) {
	all, err := h.lib.adapters(func(*opaque, backend.Adapter) {})
	again := make(chan struct{})
	time.AfterFunc(200*time.Millisecond, func() { close(again) })
	return all, again, err
}

func (*host) Lookup(ctx context.Context, name string) (netip.Addr, error) {
	all, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return netip.Addr{}, err
	}
	for _, a := range all {
		if a.Unmap().Is4() {
			return a.Unmap(), nil
		}
	}
	return all[0], nil
}
