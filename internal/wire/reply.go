package wire

import "github.com/verbena-ib/verbena/internal/ib"

// PathBack returns the way to a datagram's sender, given its completion and its buffer.
func PathBack(wc *ib.WC, buffer []byte) ib.Path {
	p := ib.Path{Port: wc.Port, DLID: wc.SLID, SL: wc.SL, PathBits: wc.PathBits, Global: wc.Flags&ib.WCWithGRH != 0}
	if p.Global {
		grh := ParseGRH(buffer)
		p.DGID, p.HopLimit, p.TrafficClass, p.FlowLabel = grh.SGID, 0xff, grh.TrafficClass, grh.FlowLabel
	}
	return p
}
