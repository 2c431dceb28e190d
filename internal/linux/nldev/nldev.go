//go:build linux

// Package nldev answers the requests of NETLINK_RDMA's device family
// (rdma/rdma_netlink.h), by which libibverbs finds adapters and their driver.
package nldev

import (
	"encoding/binary"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// PortID is a netlink socket's address.
type PortID uint32

// Answer returns the datagrams that answer one from a socket on a host. It
// needs the fabric's Loop held.
func Answer(h *device.Host, to PortID, datagram []byte) (replies [][]byte) {
	for len(datagram) >= unix.NLMSG_HDRLEN {
		length := int(binary.NativeEndian.Uint32(datagram))
		if length < unix.NLMSG_HDRLEN || length > len(datagram) {
			break
		}
		replies = append(replies, answer(h, to, datagram[:length])...)
		datagram = datagram[min(len(datagram), (length+3)&^3):]
	}
	return replies
}

// SeeksProvider reports whether a datagram is libibverbs asking which provider to load.
func SeeksProvider(datagram []byte) bool {
	return len(datagram) >= unix.NLMSG_HDRLEN && netlink.HeaderType(binary.NativeEndian.Uint16(datagram[4:])) == getChardev
}

func answer(h *device.Host, to PortID, request []byte) (replies [][]byte) {
	ne := binary.NativeEndian
	typ, flags := netlink.HeaderType(ne.Uint16(request[4:])), netlink.HeaderFlags(ne.Uint16(request[6:]))
	add := func(typ netlink.HeaderType, flags netlink.HeaderFlags, data []byte) {
		header := netlink.Header{Length: uint32(unix.NLMSG_HDRLEN + len(data)), Type: typ, Flags: flags, Sequence: ne.Uint32(request[8:]), PID: uint32(to)}
		b, _ := netlink.Message{Header: header, Data: data}.MarshalBinary() // data is always whole words
		replies = append(replies, b)
	}
	var multi netlink.HeaderFlags
	if flags&netlink.Dump != 0 && typ != getSystem && typ != getChardev {
		multi = netlink.Multi
	}
	var records []attrWriter
	var err error
	if flags&netlink.Request != 0 {
		records, err = serve(h, typ, multi != 0, request[unix.NLMSG_HDRLEN:])
	}
	for _, put := range records {
		e := netlink.NewAttributeEncoder()
		put(e)
		data, _ := e.Encode() // no attribute is too long
		add(typ, multi, data)
	}
	switch header := request[:unix.NLMSG_HDRLEN]; {
	case err != nil:
		add(netlink.Error, netlink.Capped, append(ne.AppendUint32(nil, uint32(-int32(cause.Errno(err)))), header...))
	case multi != 0:
		add(netlink.Done, multi, make([]byte, 4))
	case flags&netlink.Acknowledge != 0:
		add(netlink.Error, netlink.Capped, append(make([]byte, 4), header...))
	}
	return replies
}

// attrWriter writes the attributes of one reply.
type attrWriter func(*netlink.AttributeEncoder)

// target is what a request is about.
type target struct {
	device  *device.Device
	port    *fabric.Port
	chardev string
	numbers map[uint16]uint32 // of resources, by attribute
}

func parse(h *device.Host, attrs []byte) (s target, err error) {
	d, err := netlink.NewAttributeDecoder(attrs)
	if err != nil {
		return s, unix.EINVAL
	}
	var port uint32
	s.numbers = map[uint16]uint32{}
	for d.Next() {
		switch d.Type() {
		case attrDevice:
			for _, device := range h.Devices() {
				if d.Uint32() == device.ID {
					s.device = device
				}
			}
		case attrPort:
			port = d.Uint32()
		case attrChardevType:
			s.chardev = d.String()
		case attrQPN, attrPDN, attrCQN, attrMRN, attrIDN, attrCtxN, attrSRQN:
			s.numbers[d.Type()] = d.Uint32()
		}
	}
	if d.Err() != nil {
		return s, unix.EINVAL
	}
	if s.device != nil && port <= uint32(s.device.Adapter.Node.NumPorts()) {
		s.port = s.device.Adapter.Port(ib.PortNum(port))
	}
	return s, nil
}

func serve(h *device.Host, typ netlink.HeaderType, dump bool, attrs []byte) (records []attrWriter, err error) {
	s, err := parse(h, attrs)
	listed := slices.IndexFunc(resourceTypes(), func(r resourceType) bool { return r.typ == typ })
	whole := map[netlink.HeaderType]func(*device.Device) attrWriter{getDevice: deviceRecord, getResources: summaryRecord}[typ]
	switch {
	case err != nil:
		return nil, err
	case typ == getSystem:
		return []attrWriter{systemRecord}, nil
	case whole != nil && dump:
		for _, d := range h.Devices() {
			records = append(records, whole(d))
		}
		return records, nil
	case whole == nil && listed < 0 && typ != getPort && typ != getChardev:
		return nil, unix.EOPNOTSUPP
	case typ == getChardev:
		return findChardev(s)
	case s.device == nil || typ == getPort && !dump && s.port == nil:
		return nil, unix.EINVAL
	case whole != nil:
		return []attrWriter{whole(s.device)}, nil
	case listed >= 0:
		if records = resourceTypes()[listed].list(s, dump); records == nil && !dump {
			err = unix.ENOENT
		}
		return records, err
	}
	for _, p := range s.device.Adapter.Node.EndPorts() {
		if dump || p == s.port {
			records = append(records, portRecord(s.device, p))
		}
	}
	return records, nil
}
