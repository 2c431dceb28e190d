package sa

import (
	"bytes"
	"cmp"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxTable bounds the bytes of a response.
const maxTable = 64 << 20

// query is a request to the SA, and the response that is being built for it.
type query struct {
	*Administrator
	*mad.Message
	requester *subnet.Port
	method    wire.Method
	mask      wire.ComponentMask
	trusted   bool   // it has the SM_Key
	template  []byte // the request's record

	selection []byte // the bits that a record must share with the template
	table     []byte // the response's records
	stride    int    // the bytes from one record to the next
	status    wire.Status
	// whyEmpty, if set, says why there is no record.
	whyEmpty string
	// reads has the records that wait for their tables.
	reads []tableRead
	// changedGroup, if set, has the response wait until that multicast LID has been routed.
	changedGroup ib.LID
}

// refuse gives the query an error status, and records why.
func (q *query) refuse(status wire.Status, format string, args ...any) {
	if q.status == wire.StatusOK {
		q.causef(q.Message, "refused", format, args...)
	}
	q.status = status
}

// classPortInfo returns the SA's capabilities.
func classPortInfo() *wire.ClassPortInfo {
	const (
		udMulticast        = 1 << 9  // IsUDMulticastSupported
		multiPath          = 1 << 10 // IsMultiPathSupported
		capMaskMatch       = 1 << 13 // IsPortInfoCapMaskMatchSupported
		sendOnlyFullMember = 1 << 12 // in CapabilityMask2
		aboutASecond       = 18
	)
	return &wire.ClassPortInfo{
		Version:      wire.SAVersion,
		Caps:         udMulticast | multiPath | capMaskMatch,
		Caps2:        sendOnlyFullMember,
		ResponseTime: aboutASecond,
	}
}

// serve carries out the query, which leaves it with a status or with records.
func (q *query) serve(attr wire.Attribute) {
	reads := q.method == wire.MethodGet || q.method == wire.MethodGetTable
	writes := q.method == wire.MethodSet || q.method == wire.MethodDelete
	switch {
	case attr == wire.AttrClassPortInfo && q.method == wire.MethodGet:
		q.add(classPortInfo())
	case attr == wire.AttrInformInfo && q.method == wire.MethodSet:
		q.subscribe()
	case attr == wire.AttrMCMemberRecord && writes:
		q.changeMembership()
	case attr == wire.AttrServiceRecord && writes:
		q.changeService()
	case attr == wire.AttrMultiPathRecord && q.method == wire.MethodGetMulti:
		q.listMultiPaths()
	case q.method == wire.MethodGetMulti:
		q.refuse(wire.StatusBadAttribute, "a GetMulti must have a MultiPathRecord")
	case reads && attr == wire.AttrPKeyRecord && !q.trusted:
		q.refuse(wire.StatusInvalidRequest, "P_Key tables are shown only to a query that has the SM_Key")
	case writes:
		q.refuse(wire.StatusBadAttribute,
			"only memberships, services and subscriptions can be changed")
	case reads:
		if known := q.list(attr); !known {
			q.refuse(wire.StatusBadAttribute, "it does not implement that kind of record")
		}
	default:
		q.refuse(wire.StatusBadMethod, "it implements only Get, GetTable, GetMulti, Set and Delete")
	}
}

// list adds the records that match, and reports whether it knows their kind.
func (q *query) list(attr wire.Attribute) bool {
	switch attr {
	case wire.AttrPathRecord:
		q.listPaths()
	case wire.AttrMCMemberRecord:
		q.listGroups()
	case wire.AttrServiceRecord:
		q.listServices()
	case wire.AttrInformInfoRecord:
		q.listSubscriptions()
	case wire.AttrLinkRecord:
		q.listLinks()
	case wire.AttrSMInfoRecord:
		for _, r := range q.manager.Managers() {
			q.addIfMatching(&r)
		}
	default:
		return q.listByLID(attr)
	}
	return true
}

// add adds a record to the response.
func (q *query) add(r wire.Record) {
	if q.stride == 0 {
		q.stride = (wire.Size(r) + 7) &^ 7 // AttributeOffset counts in units of 8 bytes
	}
	if len(q.table) >= maxTable {
		q.refuse(wire.StatusNoResources, "a response has at most %d MiB", maxTable>>20)
		return
	}
	q.table = append(q.table, make([]byte, q.stride)...)
	wire.Pack(q.table[len(q.table)-q.stride:], r)
}

// addIfMatching adds a record if it has the template's values in the masked components.
func (q *query) addIfMatching(r wire.Record) {
	if q.selection == nil {
		q.selection = wire.Selection(r, q.mask)
	}
	start := len(q.table)
	q.add(r)
	if len(q.table) > start && !equalUnderMask(q.table[start:], q.template, q.selection) {
		q.table = q.table[:start]
	}
}

func equalUnderMask(a, b, selection []byte) bool {
	for i, bits := range selection {
		if (a[i]^b[i])&bits != 0 {
			return false
		}
	}
	return true
}

// wantsTable reports whether the response is a table, which may have any number of records.
func (q *query) wantsTable() bool {
	return q.method == wire.MethodGetTable || q.method == wire.MethodGetMulti
}

// checkCount refuses a query that needs exactly one record and has none or several.
func (q *query) checkCount() {
	switch {
	case q.wantsTable():
		if len(q.table) == 0 && q.whyEmpty != "" {
			q.agent.Port.Node.Net.Causes.Addf("the subnet administrator gave %s an empty table: %s",
				q.PeerName(), q.whyEmpty)
		}
	case len(q.table) == 0:
		q.refuse(wire.StatusNoRecords, "%s", cmp.Or(q.whyEmpty,
			"no record that the port may see has the components that it asks for"))
	case len(q.table) > q.stride:
		q.refuse(wire.StatusTooManyRecords,
			"a Get must match one record, and this matches %d", len(q.table)/q.stride)
	}
}

// respond sends the response. One with an error status repeats the template.
func (q *query) respond() {
	if q.status == wire.StatusOK {
		q.checkCount()
	}
	response := &mad.Message{Bytes: bytes.Clone(q.MAD()[:]), Peer: q.Peer}
	if q.status == wire.StatusOK {
		clear(response.Bytes[wire.SAHeaderSize:])
		response.Bytes = append(response.Bytes[:wire.SAHeaderSize], q.table...)
	}
	m := response.MAD()
	clear(m[wire.MADHeaderSize:wire.RMPPEnd])
	wire.Pack(m[wire.RMPPEnd:], &wire.SAHeader{Stride: uint16(q.stride / 8), Components: q.mask})
	m.Answer(q.status)
	if q.method == wire.MethodGetMulti && q.status == wire.StatusOK {
		m.SetAttribute(wire.AttrPathRecord)
	}
	if q.wantsTable() && q.status == wire.StatusOK {
		m.SetRMPP(wire.RMPP{Type: wire.RMPPData})
	}
	// Sending fails if the same response is still under way, or if memory is short. Either way the
	// port asks again.
	if err := q.agent.Send(response, mad.RetryPolicy{Retries: 3}, nil); err != nil {
		q.causef(q.Message, "could not answer", "%v", err)
	}
}

// copyComponent copies a field of the template, if the component mask selects it.
func copyComponent[T any](q *query, component wire.ComponentMask, into *T, value T) {
	if q.mask.Has(component) {
		*into = value
	}
}
