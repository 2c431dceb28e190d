package wire

import "github.com/verbena-ib/verbena/internal/ib"

// PathBack returns the address vector for a reply to a datagram, given its completion and its
// receive buffer, as ibv_init_ah_from_wc does.
func PathBack(wc *ib.WC, buffer []byte) ib.Path {
	path := ib.Path{Port: wc.Port, DLID: wc.SLID, SL: wc.SL, PathBits: wc.PathBits}
	if wc.Flags&ib.WCWithGRH != 0 {
		grh := ParseGRH(buffer)
		path.Global = true
		path.DGID = grh.SGID
		path.HopLimit = 0xff
		path.TrafficClass = grh.TrafficClass
		path.FlowLabel = grh.FlowLabel
	}
	return path
}
