//go:build linux

package netns

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
)

// virtioNetHeader is struct virtio_net_hdr, which precedes each packet on the device. It lets a
// packet cross the fabric with its checksum left uncomputed, and TCP segments pass to and from
// the kernel many at a time.
type virtioNetHeader [10]byte

// These are the offsets of its members.
const (
	virtioFlags      = 0
	virtioGSOType    = 1
	virtioGSOSize    = 4
	virtioCsumStart  = 6
	virtioCsumOffset = 8
)

func (h *virtioNetHeader) checksum() ipoib.Checksum {
	if h[virtioFlags]&unix.VIRTIO_NET_HDR_F_NEEDS_CSUM == 0 {
		return ipoib.Checksum{}
	}
	return ipoib.Checksum{
		Start:  binary.NativeEndian.Uint16(h[virtioCsumStart:]),
		Offset: binary.NativeEndian.Uint16(h[virtioCsumOffset:]),
	}
}

func (h *virtioNetHeader) set(sum ipoib.Checksum) {
	*h = virtioNetHeader{}
	if sum == (ipoib.Checksum{}) {
		return
	}
	h[virtioFlags] = unix.VIRTIO_NET_HDR_F_NEEDS_CSUM
	binary.NativeEndian.PutUint16(h[virtioCsumStart:], sum.Start)
	binary.NativeEndian.PutUint16(h[virtioCsumOffset:], sum.Offset)
}

// segmentSize returns how many bytes each segment of a large TCP packet carries. It reports false
// for an ordinary packet.
func (h *virtioNetHeader) segmentSize() (size int, isLarge bool) {
	size = int(binary.NativeEndian.Uint16(h[virtioGSOSize:]))
	return size, h[virtioGSOType] != unix.VIRTIO_NET_HDR_GSO_NONE
}

// setLarge describes a TCP packet that has been joined from segments.
func (h *virtioNetHeader) setLarge(packet []byte, sum ipoib.Checksum, segmentSize int) {
	h.set(sum)
	h[virtioGSOType] = unix.VIRTIO_NET_HDR_GSO_TCPV4
	if packet[0]>>4 == 6 {
		h[virtioGSOType] = unix.VIRTIO_NET_HDR_GSO_TCPV6
	}
	binary.NativeEndian.PutUint16(h[virtioGSOSize:], uint16(segmentSize))
}
