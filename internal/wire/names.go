package wire

// This file names MADs for people, as the specification does.

import (
	"fmt"
	"strings"
)

// Describe names a MAD by its class, method and attribute, as in "SubnGet(NodeInfo)".
func (m *MAD) Describe() string {
	class := m.Class()
	attr := m.Attribute()
	name, known := attributeNames(class)[attr]
	if !known {
		name = fmt.Sprintf("attribute %#x", uint16(attr))
	}
	method := methodName(m.Method())
	switch {
	case class.IsSMP():
		return fmt.Sprintf("Subn%s(%s)", method, name)
	case class == ClassSA:
		return fmt.Sprintf("SubnAdm%s(%s)", method, name)
	case class == ClassPerformance:
		return fmt.Sprintf("Perf%s(%s)", method, name)
	case class == ClassCM && known && m.Method() == MethodSend:
		return "CM " + name
	}
	return fmt.Sprintf("%s(%s) of class %#x", method, name, uint8(class))
}

func methodName(m Method) string {
	names := map[Method]string{
		MethodGet:      "Get",
		MethodSet:      "Set",
		MethodSend:     "Send",
		MethodTrap:     "Trap",
		MethodReport:   "Report",
		MethodRepress:  "TrapRepress",
		MethodGetTable: "GetTable",
		MethodGetTrace: "GetTraceTable",
		MethodGetMulti: "GetMulti",
		MethodDelete:   "Delete",
	}
	name, known := names[m&^ResponseBit]
	switch {
	case !known:
		return fmt.Sprintf("Method%#x", uint8(m))
	case m&ResponseBit != 0:
		return name + "Resp"
	}
	return name
}

func attributeNames(class Class) map[Attribute]string {
	switch class {
	case ClassSubnet, ClassDirected:
		return map[Attribute]string{
			AttrNotice:             "Notice",
			AttrNodeDescription:    "NodeDescription",
			AttrNodeInfo:           "NodeInfo",
			AttrSwitchInfo:         "SwitchInfo",
			AttrGUIDInfo:           "GUIDInfo",
			AttrPortInfo:           "PortInfo",
			AttrPKeyTable:          "P_KeyTable",
			AttrVLArbitrationTable: "VLArbitrationTable",
			AttrSLToVLTable:        "SLtoVLMappingTable",
			AttrSMInfo:             "SMInfo",
			AttrLFT:                "LinearForwardingTable",
			AttrMFT:                "MulticastForwardingTable",
			AttrFDR10Info:          "ExtendedPortInfo",
		}
	case ClassSA:
		return map[Attribute]string{
			AttrClassPortInfo:     "ClassPortInfo",
			AttrNotice:            "Notice",
			AttrInformInfo:        "InformInfo",
			AttrNodeRecord:        "NodeRecord",
			AttrPortInfoRecord:    "PortInfoRecord",
			AttrSwitchInfoRecord:  "SwitchInfoRecord",
			AttrLFTRecord:         "LinearForwardingTableRecord",
			AttrSMInfoRecord:      "SMInfoRecord",
			AttrMFTRecord:         "MulticastForwardingTableRecord",
			AttrLinkRecord:        "LinkRecord",
			AttrGUIDInfoRecord:    "GUIDInfoRecord",
			AttrServiceRecord:     "ServiceRecord",
			AttrPKeyRecord:        "P_KeyTableRecord",
			AttrSLToVLRecord:      "SLtoVLMappingTableRecord",
			AttrArbitrationRecord: "VLArbitrationTableRecord",
			AttrMultiPathRecord:   "MultiPathRecord",
			AttrPathRecord:        "PathRecord",
			AttrMCMemberRecord:    "MCMemberRecord",
			AttrInformInfoRecord:  "InformInfoRecord",
		}
	case ClassPerformance:
		return map[Attribute]string{
			AttrClassPortInfo:        "ClassPortInfo",
			AttrPortCounters:         "PortCounters",
			AttrRcvErrorDetails:      "PortRcvErrorDetails",
			AttrXmitDiscardDetails:   "PortXmitDiscardDetails",
			AttrPortCountersExtended: "PortCountersExtended",
			AttrPortSamplesControl:   "PortSamplesControl",
			AttrXmitDataSL:           "PortXmitDataSL",
			AttrRcvDataSL:            "PortRcvDataSL",
		}
	case ClassCM:
		return map[Attribute]string{
			AttrREQ:     "REQ",
			AttrMRA:     "MRA",
			AttrREJ:     "REJ",
			AttrREP:     "REP",
			AttrRTU:     "RTU",
			AttrDREQ:    "DREQ",
			AttrDREP:    "DREP",
			AttrSIDRREQ: "SIDR_REQ",
			AttrSIDRREP: "SIDR_REP",
		}
	}
	return nil
}

// DescribeRoute spells the outward ports of a directed route as smpquery takes them, as in "0,1,3".
func (s *SMP) DescribeRoute() string {
	var route strings.Builder
	route.WriteString("0")
	for hop := range min(s.HopCount(), MaxHops) {
		fmt.Fprintf(&route, ",%d", s.OutPort(hop+1))
	}
	return route.String()
}

// Describe says in words which rule of RMPP a transfer has broken.
func (s RMPPStatus) Describe() string {
	rule, known := map[RMPPStatus]string{
		RMPPNoResources:    "the receiver has no memory for it",
		RMPPTooSlow:        "it took longer than the receiver allows",
		RMPPBadSegment:     "segments count from 1, and just that one has the flag First",
		RMPPBadType:        "a segment's type must be DATA, ACK, STOP or ABORT",
		RMPPWindowTooSmall: "an ACK's window may not end before the segment that it acknowledges",
		RMPPSegmentTooBig:  "an ACK may not name a segment past the last",
		RMPPBadStatus:      "only a STOP or an ABORT may have a status",
		RMPPBadVersion:     "RMPP's version must be 1",
	}[s]
	if !known {
		return fmt.Sprintf("RMPP status %d", s)
	}
	return fmt.Sprintf("%s (RMPP status %d)", rule, s)
}
