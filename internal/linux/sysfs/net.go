//go:build linux

package sysfs

import (
	"cmp"
	"maps"
	"net"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// interfaceLinks is /sys/class/net.
func (h Host) interfaceLinks() entries {
	links := entries{}
	for attrs, i := range h.Space.Links() {
		parent := "/sys/devices/virtual"
		if d := h.adapterOf(attrs, i); d != nil {
			parent = functionPath(d)
		}
		links[attrs.Name] = Link(parent + "/net/" + attrs.Name)
	}
	return links
}

// netDir has the network interfaces of an adapter or, given nil, those of none.
func (h Host) netDir(d *device.Device) Dir {
	return func() entries {
		if h.Space == nil { // then the ports' addresses are those of this interface
			return entries{"lo": staticDir(entries{})}
		}
		all := entries{}
		links := h.Space.Links()
		attrsOf := map[*ipoib.Interface]*netlink.LinkAttrs{}
		for attrs, i := range links {
			if i != nil {
				attrsOf[i] = attrs
			}
		}
		for attrs, i := range links {
			if h.adapterOf(attrs, i) != d {
				continue
			}
			switch _, port := h.Space.RoCEPortOf(attrs.Index); {
			case port != nil:
				all[attrs.Name] = roceInterfaceDir(attrs, d, port)
			case i != nil:
				all[attrs.Name] = interfaceDir(attrs, i, cmp.Or(attrsOf[i.Parent()], attrs))
			default:
				all[attrs.Name] = interfaceDir(attrs, nil, nil)
			}
		}
		return all
	}
}

// interfaceDir is what /sys/class/net/NAME leads to. Unless the interface is an IPoIB one, i is nil.
// parent is needed only for a child.
func interfaceDir(a *netlink.LinkAttrs, i *ipoib.Interface, parent *netlink.LinkAttrs) Dir {
	return func() entries {
		files := interfaceFiles(a)
		if i != nil {
			maps.Copy(files, ipoibFiles(a, i, parent))
		}
		return files
	}
}

// adapterOf returns the adapter that an interface is on, or nil. i is nil unless it is an IPoIB one.
func (h Host) adapterOf(a *netlink.LinkAttrs, i *ipoib.Interface) *device.Device {
	if i != nil {
		return i.Device
	}
	d, _ := h.Space.RoCEPortOf(a.Index)
	return d
}

// roceInterfaceDir is interfaceDir for the interface of an Ethernet port.
func roceInterfaceDir(a *netlink.LinkAttrs, d *device.Device, p *fabric.Port) Dir {
	return func() entries {
		files := interfaceFiles(a)
		maps.Copy(files, portFiles(a, d, p))
		return files
	}
}

// portFiles returns the files by which an interface shows the port that it is on.
func portFiles(a *netlink.LinkAttrs, d *device.Device, p *fabric.Port) entries {
	// The kernel's own state lags, and for a TUN device is mostly unknown.
	state := "down"
	if hasCarrier(a) {
		state = "up"
	}
	return entries{
		"operstate": text("%s", state),
		"dev_port":  text("%d", p.Num-1),
		"dev_id":    text("%#x", uint8(p.Num-1)),
		"speed":     text("%.0f", 1000*p.Rate().Gbps()), // in Mb/s
		"device":    Link(functionPath(d)),
	}
}

func hasCarrier(a *netlink.LinkAttrs) bool { return a.RawFlags&unix.IFF_LOWER_UP != 0 }

// interfaceFiles returns the files that every interface has.
func interfaceFiles(a *netlink.LinkAttrs) entries {
	const (
		ethernetAddressSize = 6
		classicFlags        = 0xffff // sysfs leaves out IFF_LOWER_UP and those above it
	)
	typ := unix.ARPHRD_ETHER
	if a.Flags&net.FlagLoopback != 0 {
		typ = unix.ARPHRD_LOOPBACK
	}
	address := make(net.HardwareAddr, max(len(a.HardwareAddr), ethernetAddressSize))
	copy(address, a.HardwareAddr)
	files := entries{
		"ifindex":   text("%d", a.Index),
		"iflink":    text("%d", a.Index),
		"subsystem": Link("/sys/class/net"),
		"uevent":    text("INTERFACE=%s\nIFINDEX=%d", a.Name, a.Index),
		"mtu":       text("%d", a.MTU),
		"flags":     text("%#x", a.RawFlags&classicFlags),
		"type":      text("%d", typ),
		"carrier":   text("%d", abi.Flag(hasCarrier(a))),
		"operstate": text("%s", a.OperState.String()),
		"address":   text("%v", address),
		"addr_len":  text("%d", len(address)),
	}
	if s := a.Statistics; s != nil {
		files["statistics"] = staticDir(entries{
			"rx_bytes":   text("%d", s.RxBytes),
			"rx_packets": text("%d", s.RxPackets),
			"rx_dropped": text("%d", s.RxDropped),
			"rx_errors":  text("%d", s.RxErrors),
			"tx_bytes":   text("%d", s.TxBytes),
			"tx_packets": text("%d", s.TxPackets),
			"tx_dropped": text("%d", s.TxDropped),
			"tx_errors":  text("%d", s.TxErrors),
		})
	}
	return files
}

// ipoibFiles returns the files in which an IPoIB interface differs from the TUN device that
// stands for it.
func ipoibFiles(a *netlink.LinkAttrs, i *ipoib.Interface, parent *netlink.LinkAttrs) entries {
	broadcast := ipoib.LinkAddress{QPN: ib.MulticastQPN, GID: ib.BroadcastGID(i.PKey())}
	files := entries{
		"type":      text("%d", unix.ARPHRD_INFINIBAND),
		"addr_len":  text("20"),
		"address":   text("%v", i.Address()),
		"broadcast": text("%v", broadcast),
		"pkey":      text("%v", i.PKey()),
		"mode":      modeFile(i),
		"umcast":    text("%d", abi.Flag(i.UserMulticast)),
	}
	maps.Copy(files, portFiles(a, i.Device, i.Port))
	if i.IsChild() {
		files["parent"] = text("%s", parent.Name)
		files["iflink"] = text("%d", parent.Index)
		return files
	}
	files["delete_child"] = pkeyCommand(i.RemoveChild)
	files["create_child"] = pkeyCommand(func(key ib.PKey) error {
		_, err := i.AddChild(ipoib.Config{PKey: key, Down: true})
		return err
	})
	return files
}

// modeFile switches an interface between datagram and connected mode.
func modeFile(i *ipoib.Interface) WritableFile {
	set := func(value string) error {
		mode := strings.TrimSpace(value)
		if mode != "connected" && mode != "datagram" {
			return cause.Refuse("set the mode of "+i.String(), unix.EINVAL,
				"it is datagram or connected, not %q", value)
		}
		i.SetConnected(mode == "connected")
		return nil
	}
	return WritableFile{File: text("%s", i.Mode()), Set: set, NetAdmin: true}
}

// pkeyCommand is a write-only file that takes a P_Key.
func pkeyCommand(run func(ib.PKey) error) WritableFile {
	return WritableFile{NetAdmin: true, Set: func(value string) error {
		key, err := ib.ParsePKey(value)
		if err != nil {
			return err
		}
		return run(key)
	}}
}
