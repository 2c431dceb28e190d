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

// ibverbs holds the functions of libibverbs.
type ibverbs struct {
	getDeviceList, freeDeviceList                function
	getDeviceName, getDeviceGUID, getDeviceIndex function
	openDevice, closeDevice                      function
	queryDevice, queryPort, queryGID, queryPKey  function
	allocPD, deallocPD, regMR, deregMR           function
	createAH, destroyAH                          function
	createCompChannel, destroyCompChannel        function
	createCQ, destroyCQ, getCQEvent, ackCQEvents function
	createSRQ, modifySRQ, destroySRQ             function
	createQP, modifyQP, queryQP, destroyQP       function
	attachMcast, detachMcast                     function
	getAsyncEvent, ackAsyncEvent                 function
}

func (l *ibverbs) load() error {
	return load("libibverbs.so.1", map[string]*function{
		"ibv_get_device_list":      &l.getDeviceList,
		"ibv_free_device_list":     &l.freeDeviceList,
		"ibv_get_device_name":      &l.getDeviceName,
		"ibv_get_device_guid":      &l.getDeviceGUID,
		"ibv_get_device_index":     &l.getDeviceIndex,
		"ibv_open_device":          &l.openDevice,
		"ibv_close_device":         &l.closeDevice,
		"ibv_query_device":         &l.queryDevice,
		"ibv_query_port":           &l.queryPort,
		"_ibv_query_gid_ex":        &l.queryGID,
		"ibv_query_pkey":           &l.queryPKey,
		"ibv_alloc_pd":             &l.allocPD,
		"ibv_dealloc_pd":           &l.deallocPD,
		"ibv_reg_mr":               &l.regMR,
		"ibv_dereg_mr":             &l.deregMR,
		"ibv_create_ah":            &l.createAH,
		"ibv_destroy_ah":           &l.destroyAH,
		"ibv_create_comp_channel":  &l.createCompChannel,
		"ibv_destroy_comp_channel": &l.destroyCompChannel,
		"ibv_create_cq":            &l.createCQ,
		"ibv_destroy_cq":           &l.destroyCQ,
		"ibv_get_cq_event":         &l.getCQEvent,
		"ibv_ack_cq_events":        &l.ackCQEvents,
		"ibv_create_srq":           &l.createSRQ,
		"ibv_modify_srq":           &l.modifySRQ,
		"ibv_destroy_srq":          &l.destroySRQ,
		"ibv_create_qp":            &l.createQP,
		"ibv_modify_qp":            &l.modifyQP,
		"ibv_query_qp":             &l.queryQP,
		"ibv_destroy_qp":           &l.destroyQP,
		"ibv_attach_mcast":         &l.attachMcast,
		"ibv_detach_mcast":         &l.detachMcast,
		"ibv_get_async_event":      &l.getAsyncEvent,
		"ibv_ack_async_event":      &l.ackAsyncEvent,
	})
}

// host is a backend.Host.
type host struct {
	lib ibverbs
	cm  manager
}

// NewHost loads libibverbs, and returns this machine.
func NewHost() (backend.Host, error) {
	h := new(host)
	if err := h.lib.load(); err != nil {
		return nil, err
	}
	return h, nil
}

func (l *ibverbs) nameOf(device *opaque) string {
	name, _ := callForPointer[byte](l.getDeviceName, ptr(device)) // every device has one
	return goString(name)
}

func (l *ibverbs) describe(device *opaque) backend.Adapter {
	// The GUID is returned as an integer whose bytes in memory are in network order.
	guid := binary.NativeEndian.AppendUint64(nil, l.getDeviceGUID.callForUint64(addressOf(device)))
	index, _ := l.getDeviceIndex.callForInt(ptr(device))
	return backend.Adapter{
		Name:    l.nameOf(device),
		GUID:    ib.GUID(binary.BigEndian.Uint64(guid)),
		Arrival: uint32(index),
	}
}

// listAdapters lists the adapters, and calls visit with the ibv_device of each, which is valid
// only during that call.
func (l *ibverbs) listAdapters(visit func(*opaque, backend.Adapter)) (all []backend.Adapter, err error) {
	var n int32
	list, err := callForPointer[*opaque](l.getDeviceList, ptr(&n))
	if errors.Is(err, syscall.ENOSYS) { // the kernel has no RDMA
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer l.freeDeviceList.callVoid(ptr(list))
	for _, device := range unsafe.Slice(list, n) {
		adapter := l.describe(device)
		all = append(all, adapter)
		visit(device, adapter)
	}
	return all, nil
}

// Adapters has its caller ask again after a while, because Linux before 6.12 tells only udev
// of new adapters.
func (h *host) Adapters() ([]backend.Adapter, <-chan struct{}, error) {
	const interval = 200 * time.Millisecond
	all, err := h.lib.listAdapters(func(*opaque, backend.Adapter) {})
	again := make(chan struct{})
	time.AfterFunc(interval, func() { close(again) })
	return all, again, err
}

// Lookup asks the machine's resolver, and prefers an IPv4 address.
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
