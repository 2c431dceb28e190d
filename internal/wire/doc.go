// Package wire holds the formats of InfiniBand's packets and management datagrams (MADs), as
// volume 1 of the InfiniBand Architecture Specification (IBA) defines them. It has no state and
// needs no lock.
//
// A packet is made of these parts, of which the bracketed ones are optional:
//
//	LRH [GRH] BTH [extended transport headers] [payload, padding] ICRC VCRC
//
// Start with header.go. Then opcode.go says which extended headers each opcode has, packet.go
// encodes and decodes whole packets, and crc.go computes the two CRCs.
//
// A MAD is the 256-byte payload of a datagram to QP0 or QP1. Start with mad.go, which has the
// common header, and record.go, which explains the layout methods of the attributes. The
// management classes are in:
//
//	smp.go, attribute.go, portinfo.go  subnet management (SMPs)
//	sa.go, pathrecord.go, mcmember.go  subnet administration (SA)
//	notice.go                          traps, and subscriptions to them
//	counters.go                        performance management
//	cm.go                              communication management (CM)
//	rmpp.go                            messages that span several MADs
package wire
