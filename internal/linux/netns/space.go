//go:build linux

package netns

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/rtnl"
)

// Space is one host's network and UTS namespaces. It implements ipoib.Stack.
type Space struct {
	hosts         *Hosts
	namespaces    []*os.File // the network namespace first
	igmpFiles     []*os.File // /proc/net/igmp and igmp6, which list the multicast groups
	netlink       *netlink.Handle
	addressEvents int           // a netlink socket that hears when an address or a link changes
	portID        rtnl.PortID   // of that socket, which also sends the replies
	links         map[int]*link // by interface index
	taps          map[int]*tap  // likewise
	removed       []removedLink // oldest first
	retired       bool          // see Hosts.Retire
}

// create creates the namespaces. It moves the calling thread into them, so that must be a thread of
// its own.
func (s *Space) create(name string) (err error) {
	if err := unix.Unshare(namespaceFlags); err != nil {
		return err
	}
	if !s.hosts.KeepHostname {
		// podman's seccomp profile forbids this. Only processes that are not dumpable then miss the name.
		_ = unix.Sethostname([]byte(name))
	}
	for _, path := range []string{"ns/net", "ns/uts"} {
		file, err := os.Open("/proc/thread-self/" + path)
		if err != nil {
			return err
		}
		s.namespaces = append(s.namespaces, file)
	}
	for _, path := range []string{"net/igmp", "net/igmp6"} {
		if file, err := os.Open("/proc/thread-self/" + path); err == nil { // the kernel may lack either
			s.igmpFiles = append(s.igmpFiles, file)
		}
	}
	setSysctls()
	s.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	s.links = map[int]*link{}
	s.taps = map[int]*tap{}
	if err := s.watchAddresses(); err != nil {
		return err
	}
	if err := s.hosts.register(s); err != nil {
		return err
	}
	const loopbackIndex = 1
	return s.netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}})
}

// setSysctls configures the calling thread's network namespace. The settings only make things
// tidier, and a container may not allow them, so it ignores errors.
func setSysctls() {
	for name, value := range map[string]string{
		"ipv6/conf/default/router_solicitations": "0",
		"ipv6/conf/default/keep_addr_on_down":    "1",
		"ipv4/ping_group_range":                  fmt.Sprint(os.Getgid(), os.Getgid()),
	} {
		_ = os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
	}
}

// watchAddresses subscribes to changes of the addresses in the calling thread's namespace.
func (s *Space) watchAddresses() (err error) {
	const socketType = unix.SOCK_RAW | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	s.addressEvents, err = unix.Socket(unix.AF_NETLINK, socketType, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	subscription := &unix.SockaddrNetlink{
		Family: unix.AF_NETLINK,
		Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR,
	}
	if err := unix.Bind(s.addressEvents, subscription); err != nil {
		return err
	}
	name, err := unix.Getsockname(s.addressEvents)
	if err != nil {
		return err
	}
	s.portID = rtnl.PortID(name.(*unix.SockaddrNetlink).Pid)
	return s.hosts.watch(s.addressEvents, s.checkChanges)
}

func (s *Space) close() {
	for _, file := range append(s.namespaces, s.igmpFiles...) {
		_ = file.Close() // it was only read
	}
	if s.netlink != nil {
		s.netlink.Close()
	}
	if s.addressEvents > 0 {
		delete(s.hosts.readers, int32(s.addressEvents))
		_ = unix.Close(s.addressEvents)
	}
}

// Paths returns the files by which another process can [Enter] the namespaces. A nil Space has
// none.
func (s *Space) Paths() (paths []string) {
	if s == nil {
		return nil
	}
	for _, file := range s.namespaces {
		paths = append(paths, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()))
	}
	return paths
}

// checkChanges empties the socket of address events. If there were any, it marks the
// addresses of every link as stale, tells IPoIB, and has RoCE ports follow their interfaces.
func (s *Space) checkChanges() {
	var discard [64]byte
	// After an overflow the first read fails although events are waiting, so it takes two to be sure.
	first := rawpoll.Read(s.addressEvents, discard[:])
	if first == 0 && rawpoll.Read(s.addressEvents, discard[:]) == 0 {
		return
	}
	for rawpoll.Read(s.addressEvents, discard[:]) > 0 {
		continue
	}
	for _, l := range s.links {
		l.addressesStale = true
		l.follow()
		l.owner.Changed()
	}
	for _, t := range s.taps {
		t.follow()
	}
}

// Links returns all of the namespace's interfaces. Each maps to its IPoIB interface, or to nil if
// it is of another kind.
func (s *Space) Links() map[*netlink.LinkAttrs]*ipoib.Interface {
	s.checkChanges()
	all := map[*netlink.LinkAttrs]*ipoib.Interface{}
	links, _ := s.netlink.LinkList() // an interrupted list is only a moment old
	for _, l := range links {
		attrs := l.Attrs()
		all[attrs] = nil
		if tun := s.links[attrs.Index]; tun != nil {
			all[attrs] = tun.owner
		}
	}
	return all
}

func addrOf(ip net.IP) netip.Addr {
	a, _ := netip.AddrFromSlice(ip)
	return a.Unmap()
}

// Route implements ipoib.Stack by asking the namespace's routing table.
func (s *Space) Route(from, to netip.Addr, scope uint32) (ipoib.Route, error) {
	options := netlink.RouteGetOptions{SrcAddr: from.AsSlice(), OifIndex: int(scope)}
	routes, err := s.netlink.RouteGetWithOptions(to.AsSlice(), &options)
	if err != nil || len(routes) == 0 {
		return ipoib.Route{}, cause.Refuse("resolve "+to.String(), unix.ENETUNREACH,
			"the host has no route to it")
	}
	r := ipoib.Route{Source: addrOf(routes[0].Src), NextHop: to}
	if routes[0].Gw != nil {
		r.NextHop = addrOf(routes[0].Gw)
	}
	if l := s.links[routes[0].LinkIndex]; l != nil {
		r.Interface = l.owner
	}
	return r, nil
}
