//go:build linux

package seccomp

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestCallsOnInterfacesAreCaughtOnlyToShowIPoIB(t *testing.T) {
	route := args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE}
	marked := route
	marked[markerRegister] = PassMarker
	for shows, want := range map[bool]uint32{false: allowed, true: caught} {
		config := filterConfig{FDRanges: fdRangesBelow(4096), Options: Options{ShowIPoIB: shows}}
		interpret(t, config).check([]filterCase{
			{"a route socket", unix.SYS_SOCKET, route, want},
			{"a link address", unix.SYS_IOCTL, args{ordinaryFD, unix.SIOCGIFHWADDR}, want},
			{"flags", unix.SYS_IOCTL, args{ordinaryFD, unix.SIOCGIFFLAGS}, want},
			{"recv", unix.SYS_RECVFROM, args{socketFD}, want},
			{"read", unix.SYS_READ, args{socketFD}, want},
			{"write", unix.SYS_WRITE, args{socketFD}, want},

			{"the library's route socket", unix.SYS_SOCKET, marked, allowed},
			{"an IP socket", unix.SYS_SOCKET, args{unix.AF_INET, unix.SOCK_STREAM}, allowed},
			{"other netlink", unix.SYS_SOCKET, args{unix.AF_NETLINK, 0, unix.NETLINK_GENERIC}, allowed},
			{"an MTU", unix.SYS_IOCTL, args{ordinaryFD, unix.SIOCGIFMTU}, allowed},
			{"an ordinary recv", unix.SYS_RECVFROM, args{ordinaryFD}, allowed},
		})
	}
}
