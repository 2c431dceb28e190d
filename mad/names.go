package mad

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/wire"
)

// String returns the specification's short name for a common class, such as "SubnAdm", and
// otherwise its number, as in "class 0x30".
func (c Class) String() string {
	switch wire.Class(c) {
	case wire.ClassSubnet:
		return "Subn"
	case wire.ClassDirected:
		return "Subn (directed route)"
	case wire.ClassSA:
		return "SubnAdm"
	case wire.ClassPerformance:
		return "Perf"
	case wire.ClassCM:
		return "ComMgt"
	}
	return fmt.Sprintf("class %#02x", uint8(c))
}

// String returns the specification's name for a method that all classes have in common, such as
// "GetResp", and otherwise its number, as in "method 0x12".
func (m Method) String() string {
	switch wire.Method(m) {
	case wire.MethodGet:
		return "Get"
	case wire.MethodSet:
		return "Set"
	case wire.MethodGetResp:
		return "GetResp"
	case wire.MethodSend:
		return "Send"
	case wire.MethodTrap:
		return "Trap"
	case wire.MethodRepress:
		return "TrapRepress"
	case wire.MethodReport:
		return "Report"
	case wire.MethodReport | wire.ResponseBit:
		return "ReportResp"
	}
	return fmt.Sprintf("method %#02x", uint8(m))
}

// String returns "Adapter", "Switch" or "Router".
func (t NodeType) String() string {
	switch t {
	case Adapter:
		return "Adapter"
	case Switch:
		return "Switch"
	case Router:
		return "Router"
	}
	return fmt.Sprintf("node type %d", uint8(t))
}
