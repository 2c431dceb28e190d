package verbs

import (
	"fmt"
	"strings"
)

// This file spells enumerations and flag sets by the names of their constants.

// String returns the name of the operation's constant without "Op", such as "WriteImm".
func (op Op) String() string {
	names := []string{
		OpSend:           "Send",
		OpSendImm:        "SendImm",
		OpWrite:          "Write",
		OpWriteImm:       "WriteImm",
		OpRead:           "Read",
		OpCompareSwap:    "CompareSwap",
		OpFetchAdd:       "FetchAdd",
		OpBind:           "Bind",
		OpInvalidate:     "Invalidate",
		OpSendInvalidate: "SendInvalidate",
	}
	return enumName(op, "operation", names)
}

// String returns the name of the event's constant without "Event", such as "PortActive".
func (t EventType) String() string {
	names := []string{
		EventCQError:            "CQError",
		EventQPFatal:            "QPFatal",
		EventQPRequestError:     "QPRequestError",
		EventQPAccessError:      "QPAccessError",
		EventEstablished:        "Established",
		EventDrained:            "Drained",
		EventPathMigrated:       "PathMigrated",
		EventPathMigrationError: "PathMigrationError",
		EventRemoved:            "Removed",
		EventPortActive:         "PortActive",
		EventPortDown:           "PortDown",
		EventLIDChange:          "LIDChange",
		EventPKeyChange:         "PKeyChange",
		EventSMChange:           "SMChange",
		EventSRQError:           "SRQError",
		EventSRQLimit:           "SRQLimit",
		EventLastReceive:        "LastReceive",
		EventReregister:         "Reregister",
		EventGIDChange:          "GIDChange",
	}
	return enumName(t, "event", names)
}

// String returns "Migrated", "Rearm" or "Armed".
func (m Migration) String() string {
	return enumName(m, "state", []string{Migrated: "Migrated", Rearm: "Rearm", Armed: "Armed"})
}

// String lists the rights, as in "LocalWrite|RemoteRead". It returns "0" for none.
func (a Access) String() string {
	return flagNames(a, map[Access]string{
		LocalWrite:   "LocalWrite",
		RemoteWrite:  "RemoteWrite",
		RemoteRead:   "RemoteRead",
		RemoteAtomic: "RemoteAtomic",
		BindWindows:  "BindWindows",
	})
}

// String lists the fields of Attr that are selected, as in "State|Port". It returns "0" for none.
func (m AttrMask) String() string {
	return flagNames(m, map[AttrMask]string{
		AttrState:         "State",
		AttrNotifyDrained: "NotifyDrained",
		AttrRights:        "Rights",
		AttrPKeyIndex:     "PKeyIndex",
		AttrPort:          "Port",
		AttrQKey:          "QKey",
		AttrPath:          "Path",
		AttrMTU:           "MTU",
		AttrTimeout:       "Timeout",
		AttrRetries:       "Retries",
		AttrRNRRetries:    "RNRRetries",
		AttrRecvPSN:       "RecvPSN",
		AttrReadsOut:      "ReadsOut",
		AttrAlternate:     "Alternate",
		AttrRNRWait:       "RNRWait",
		AttrSendPSN:       "SendPSN",
		AttrReadsIn:       "ReadsIn",
		AttrMigration:     "Migration",
		AttrPeerQP:        "PeerQP",
	})
}

// enumName returns a value's name or, if it has none, its kind and its number.
func enumName[T ~uint8 | ~uint32](value T, kind string, names []string) string {
	if uint64(value) < uint64(len(names)) {
		return names[value]
	}
	return fmt.Sprintf("%s %d", kind, uint32(value))
}

// flagNames joins the names of a set's bits, lowest first. Those that have no name come last,
// as one hexadecimal number.
func flagNames[T ~uint32](set T, names map[T]string) string {
	if set == 0 {
		return "0"
	}
	var parts []string
	for bit := T(1); bit != 0; bit <<= 1 {
		if name, known := names[bit]; known && set&bit != 0 {
			parts = append(parts, name)
			set &^= bit
		}
	}
	if set != 0 {
		parts = append(parts, fmt.Sprintf("%#x", uint32(set)))
	}
	return strings.Join(parts, "|")
}
