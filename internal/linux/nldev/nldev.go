//go:build linux

// Package nldev answers the requests of NETLINK_RDMA's device family (rdma/rdma_netlink.h).
// libibverbs uses them to find adapters and their driver, and iproute2's rdma command to list
// devices, links, resources and counters. It corresponds to Linux's drivers/infiniband/core/nldev.c.
//
// The package has no state. Start reading at [Answer], which needs the fabric's Loop held.
package nldev

import (
	"errors"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/privilege"
	"github.com/verbena-ib/verbena/internal/linux/procmem"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// PortID is the address of a netlink socket.
type PortID uint32

// Caller is the sender of a request.
type Caller struct {
	Thread procmem.Thread
	Socket PortID
	Host   *device.Host
	QKeys  *privilege.QKeys
	// Refused is given each refusal that has a cause.
	Refused func(error)
}

// Answer returns the datagrams that answer the requests in a datagram. It ignores a malformed
// request and all that follows it. It needs the fabric's Loop held.
func Answer(c Caller, datagram []byte) (replies [][]byte) {
	for len(datagram) >= unix.NLMSG_HDRLEN {
		length := int(abi.Decode[netlink.Header](datagram).Length)
		if length < unix.NLMSG_HDRLEN || length > len(datagram) {
			break
		}
		replies = append(replies, answer(c, datagram[:length])...)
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
func answer(c Caller, request []byte) (replies [][]byte) {
	header := abi.Decode[netlink.Header](request)
	reply := func(typ netlink.HeaderType, flags netlink.HeaderFlags, data []byte) {
		message := netlink.Message{
			Header: netlink.Header{
				Length:   uint32(unix.NLMSG_HDRLEN + len(data)),
				Type:     typ,
				Flags:    flags,
				Sequence: header.Sequence,
				PID:      uint32(c.Socket),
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
		messages, err := serve(c, header.Type, dump, request[unix.NLMSG_HDRLEN:])
		if _, hasCause := errors.AsType[*cause.Error](err); hasCause {
			c.Refused(err)
		}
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
	modes   map[uint16]uint8  // the subsystem's settings, likewise
}

func parseTarget(h *device.Host, attrs []byte) (t target, err error) {
	d, err := netlink.NewAttributeDecoder(attrs)
	if err != nil {
		return t, unix.EINVAL
	}
	var port uint32
	t.numbers = map[uint16]uint32{}
	t.modes = map[uint16]uint8{}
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
		case attrNetnsMode, attrPrivilegedQKeyMode:
			t.modes[d.Type()] = d.Uint8()
		case attrResLQPN, attrResPDN, attrResCQN, attrResMRN, attrResCMIDN, attrResCtxN, attrResSRQN,
			attrStatRes, attrStatCounterID:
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
func serve(c Caller, typ netlink.HeaderType, dump bool, attrs []byte) ([]attrWriter, error) {
	if needsAdmin(typ) {
		err := privilege.NetAdmin().Require(c.Thread, "ask RDMA netlink", unix.EPERM,
			"a change of settings or a raw dump")
		if err != nil {
			return nil, err
		}
	}
	t, err := parseTarget(c.Host, attrs)
	if err != nil {
		return nil, err
	}
	switch typ {
	case cmdSysGet:
		return []attrWriter{describeSystem(c)}, nil
	case cmdSysSet:
		return nil, setSystem(c, t)
	case cmdGet:
		return getDevices(c.Host, t, dump, describeDevice)
	case cmdResGet:
		return getDevices(c.Host, t, dump, summarizeResources)
	case cmdPortGet:
		return getPorts(t, dump)
	case cmdGetChardev:
		return getChardev(t)
	case cmdStatGet:
		return getStatistics(t, dump)
	case cmdStatGetStatus:
		return getCounterStatus(t)
	case cmdStatSet, cmdStatDel:
		return nil, changeStatistics(t)
	}
	for _, r := range resourceTypes() {
		if r.command == typ {
			r.showsKeys = typ == cmdResMRGet && privilege.NetAdmin().HeldBy(c.Thread)
			return r.get(t, dump)
		}
	}
	return nil, unix.EOPNOTSUPP
}
