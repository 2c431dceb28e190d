//go:build linux

// Package nldev answers the requests of NETLINK_RDMA's device family (rdma/rdma_netlink.h).
// libibverbs uses them to find adapters and their driver, and iproute2's rdma command to list
// devices, links and resources. It corresponds to Linux's drivers/infiniband/core/nldev.c.
//
// The package has no state. Start reading at [Answer], which needs the fabric's Loop held.
package nldev

import (
	"github.com/verbena-ib/verbena/internal/linux/abi"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// PortID is the address of a netlink socket.
type PortID uint32

// Answer returns the datagrams that answer the requests in a datagram, which a socket on a host has
// sent. It ignores a malformed request and all that follows it. It needs the fabric's Loop held.
func Answer(h *device.Host, to PortID, datagram []byte) (replies [][]byte) {
	for len(datagram) >= unix.NLMSG_HDRLEN {
		length := int(abi.Decode[netlink.Header](datagram).Length)
		if length < unix.NLMSG_HDRLEN || length > len(datagram) {
			break
		}
		replies = append(replies, answer(h, to, datagram[:length])...)
		aligned := (length + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1)
		datagram = datagram[min(len(datagram), aligned):]
	}
	return replies
}

// IsGetChardev reports whether a datagram is RDMA_NLDEV_CMD_GET_CHARDEV, by which libibverbs asks
// which provider to load.
func IsGetChardev(datagram []byte) bool {
	return len(datagram) >= unix.NLMSG_HDRLEN && abi.Decode[netlink.Header](datagram).Type == cmdGetChardev
}

// answer returns the messages that answer one request.
func answer(h *device.Host, to PortID, request []byte) (replies [][]byte) {
	header := abi.Decode[netlink.Header](request)
	reply := func(typ netlink.HeaderType, flags netlink.HeaderFlags, data []byte) {
		message := netlink.Message{
			Header: netlink.Header{
				Length:   uint32(unix.NLMSG_HDRLEN + len(data)),
				Type:     typ,
				Flags:    flags,
				Sequence: header.Sequence,
				PID:      uint32(to),
			},
			Data: data,
		}
		b, _ := message.MarshalBinary() // data is always whole words
		replies = append(replies, b)
	}
	// acknowledge replies with struct nlmsgerr: an errno or 0, and then the request's header.
	acknowledge := func(errno unix.Errno) {
		data := append(abi.Encode(-int32(errno)), request[:unix.NLMSG_HDRLEN]...)
		reply(netlink.Error, netlink.Capped, data)
	}

	dump := header.Flags&netlink.Dump != 0 && header.Type != cmdSysGet && header.Type != cmdGetChardev
	var flags netlink.HeaderFlags
	if dump {
		flags = netlink.Multi
	}
	if header.Flags&netlink.Request != 0 {
		messages, err := serve(h, header.Type, dump, request[unix.NLMSG_HDRLEN:])
		if err != nil {
			acknowledge(cause.Errno(err))
			return replies
		}
		for _, put := range messages {
			e := netlink.NewAttributeEncoder()
			put(e)
			data, _ := e.Encode() // no attribute is too long
			reply(header.Type, flags, data)
		}
	}
	switch {
	case dump:
		reply(netlink.Done, flags, abi.Encode(int32(0)))
	case header.Flags&netlink.Acknowledge != 0:
		acknowledge(0)
	}
	return replies
}

// attrWriter writes the attributes of one message, or of one nested attribute.
type attrWriter func(*netlink.AttributeEncoder)

// target is what a request's attributes select.
type target struct {
	device  *device.Device    // nil if they name none that exists
	port    *fabric.Port      // likewise
	chardev string            // a type of character device, such as "uverbs"
	numbers map[uint16]uint32 // the numbers of resources, by their attribute
}

func parseTarget(h *device.Host, attrs []byte) (t target, err error) {
	d, err := netlink.NewAttributeDecoder(attrs)
	if err != nil {
		return t, unix.EINVAL
	}
	var port uint32
	t.numbers = map[uint16]uint32{}
	for d.Next() {
		switch d.Type() {
		case attrDevIndex:
			for _, device := range h.Devices() {
				if d.Uint32() == device.ID {
					t.device = device
				}
			}
		case attrPortIndex:
			port = d.Uint32()
		case attrChardevType:
			t.chardev = d.String()
		case attrResLQPN, attrResPDN, attrResCQN, attrResMRN, attrResCMIDN, attrResCtxN, attrResSRQN:
			t.numbers[d.Type()] = d.Uint32()
		}
	}
	if d.Err() != nil {
		return t, unix.EINVAL
	}
	if t.device != nil && port <= uint32(t.device.Adapter.Node.NumPorts()) {
		t.port = t.device.Adapter.Port(ib.PortNum(port))
	}
	return t, nil
}

// serve returns a writer for each message of the reply to a request. A dump asks for all things of
// a kind, and any other request for the one that its attributes select.
func serve(h *device.Host, typ netlink.HeaderType, dump bool, attrs []byte) ([]attrWriter, error) {
	t, err := parseTarget(h, attrs)
	if err != nil {
		return nil, err
	}
	switch typ {
	case cmdSysGet:
		return []attrWriter{putSystem}, nil
	case cmdGet:
		return getDevices(h, t, dump, describeDevice)
	case cmdResGet:
		return getDevices(h, t, dump, summarizeResources)
	case cmdPortGet:
		return getPorts(t, dump)
	case cmdGetChardev:
		return getChardev(t)
	}
	for _, r := range resourceTypes() {
		if r.command == typ {
			return r.get(t, dump)
		}
	}
	return nil, unix.EOPNOTSUPP
}
