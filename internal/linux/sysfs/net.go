//go:build linux

package sysfs

import (
	"net"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
)

// netDir lists the interfaces of an adapter or, given nil, all.
func (h Host) netDir(d *device.Device) Dir {
	return func() entries {
		if h.Space == nil { // then the ports' addresses are those of this interface
			return entries{"lo": staticDir(entries{})}
		}
		all := entries{}
		for attrs, i := range h.Space.Links() {
			if d == nil || i != nil && i.Device == d {
				all[attrs.Name] = h.interfaceDir(attrs, i)
			}
		}
		return all
	}
}

func (h Host) interfaceDir(a *netlink.LinkAttrs, i *ipoib.Interface) Dir {
	return func() entries {
		typ, carrier, state := unix.ARPHRD_ETHER, 0, a.OperState.String()
		if a.Flags&net.FlagLoopback != 0 {
			typ = unix.ARPHRD_LOOPBACK
		}
		if a.RawFlags&unix.IFF_LOWER_UP != 0 {
			carrier = 1
		}
		if i != nil { // the kernel's own state lags, and for a TUN device is mostly unknown
			state = []string{"down", "up"}[carrier]
		}
		address := slices.Concat(a.HardwareAddr, make([]byte, max(0, 6-len(a.HardwareAddr))))
		files := entries{
			"ifindex": text("%d", a.Index), "mtu": text("%d", a.MTU), "flags": text("%#x", a.RawFlags&0xffff), "type": text("%d", typ),
			"carrier": text("%d", carrier), "operstate": text("%s", state), "address": text("%v", address), "addr_len": text("%d", len(address)),
		}
		if s := a.Statistics; s != nil {
			files["statistics"] = staticDir(entries{
				"rx_bytes": text("%d", s.RxBytes), "rx_packets": text("%d", s.RxPackets), "rx_dropped": text("%d", s.RxDropped), "rx_errors": text("%d", s.RxErrors),
				"tx_bytes": text("%d", s.TxBytes), "tx_packets": text("%d", s.TxPackets), "tx_dropped": text("%d", s.TxDropped), "tx_errors": text("%d", s.TxErrors),
			})
		}
		if i != nil {
			h.addIPoIB(files, i)
		}
		return files
	}
}

func (h Host) addIPoIB(files entries, i *ipoib.Interface) {
	broadcast := ipoib.LinkAddress{QPN: ib.MulticastQPN, GID: ib.BroadcastGID(i.PKey())}
	files["type"], files["addr_len"] = text("%d", unix.ARPHRD_INFINIBAND), text("20")
	files["address"], files["broadcast"], files["pkey"] = text("%v", i.Address()), text("%v", broadcast), text("%v", i.PKey())
	files["dev_port"], files["dev_id"], files["speed"] = text("%d", i.Port.Num-1), text("%#x", uint8(i.Port.Num-1)), text("%.0f", 1000*i.Port.Rate().Gbps())
	files["device"] = h.deviceDir(i.Device)
	files["mode"] = WritableFile{text("%s", i.Mode()), func(value string) error {
		if mode := strings.TrimSpace(value); mode == "connected" || mode == "datagram" {
			i.SetConnected(mode == "connected")
			return nil
		}
		return cause.Refuse("set the mode of "+i.String(), unix.EINVAL, "it is datagram or connected, not %q", value)
	}}
	if i.IsChild() {
		parent, _, _ := strings.Cut(i.Name, ".")
		files["parent"] = text("%s", parent)
		return
	}
	withKey := func(change func(ib.PKey) error) WritableFile {
		return WritableFile{Set: func(value string) error {
			key, err := ib.ParsePKey(value)
			if err != nil {
				return err
			}
			return change(key)
		}}
	}
	files["delete_child"] = withKey(i.RemoveChild)
	files["create_child"] = withKey(func(key ib.PKey) error {
		_, err := i.AddChild(ipoib.Config{PKey: key, Down: true})
		return err
	})
}
