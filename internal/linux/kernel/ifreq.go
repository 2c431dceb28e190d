//go:build linux

package kernel

// This file answers the ioctls of netdevice(7) in which an IPoIB interface differs from its TUN device.

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rtnl"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// onInterfaceIoctl serves SIOCGIFHWADDR and SIOCGIFFLAGS. The kernel answers for other interfaces,
// and gives the errors.
func (k *Kernel) onInterfaceIoctl(call *seccomp.Call) {
	s, ok := k.borrowSocket(call)
	if !ok {
		call.Continue()
		return
	}
	answered := k.answerInterfaceIoctl(call, s)
	s.close()
	if answered {
		call.Return(0, nil)
	} else {
		call.Continue()
	}
}

func (k *Kernel) answerInterfaceIoctl(call *seccomp.Call, s hostSocket) (answered bool) {
	var name [unix.IFNAMSIZ]byte // struct ifreq has the value after it
	if copyIn(call, call.Args[2], &name) != nil {
		return false
	}
	request, err := unix.NewIfreq(unix.ByteSliceToString(name[:unix.IFNAMSIZ-1]))
	if err != nil || unix.IoctlIfreq(s.fd, unix.SIOCGIFINDEX, request) != nil {
		return false
	}
	var link rtnl.Link
	var isIPoIB bool
	k.Cluster.Net.Do(func() { link, isIPoIB = s.space.DescribePresent(rtnl.Index(request.Uint32())) })
	if !isIPoIB {
		return false
	}
	value := call.Args[2] + unix.IFNAMSIZ
	if uint32(call.Args[1]) == unix.SIOCGIFHWADDR {
		// As on Linux, a struct sockaddr has room for only 14 of the 20 bytes.
		address := struct {
			Type  uint16
			Start [14]byte
		}{Type: unix.ARPHRD_INFINIBAND, Start: [14]byte(link.Address.Bytes())}
		return copyOut(call, value, address) == nil
	}
	if unix.IoctlIfreq(s.fd, unix.SIOCGIFFLAGS, request) != nil {
		return false
	}
	return copyOut(call, value, uint16(rtnl.Flags(uint32(request.Uint16())))) == nil
}
