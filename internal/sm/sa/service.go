package sa

import (
	"math"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	maxServices     = 1 << 16
	indefiniteLease = math.MaxUint32
)

// service is a registered ServiceRecord, which lasts until its ServiceLease runs out.
type service struct {
	wire.ServiceRecord
	registered time.Time
}

// leaseLeft returns the seconds of the ServiceLease that are left.
func (s *service) leaseLeft() uint32 {
	if s.Lease == indefiniteLease {
		return indefiniteLease
	}
	return s.Lease - uint32(min(time.Since(s.registered).Seconds(), float64(s.Lease)))
}

func (a *Administrator) expireServices() {
	a.services = slices.DeleteFunc(a.services, func(s service) bool { return s.leaseLeft() == 0 })
}

func (a *Administrator) dropServices(port ib.GUID) {
	a.services = slices.DeleteFunc(a.services, func(s service) bool { return s.GID.GUID() == port })
}

func (q *query) listServices() {
	q.expireServices()
	for _, s := range q.services {
		r := s.ServiceRecord
		r.Lease = s.leaseLeft()
		if !q.trusted && r.PKey != 0 && q.requester.PKey(r.PKey) == 0 {
			continue
		}
		start := len(q.table)
		q.addIfMatching(&r)
		if len(q.table) > start && !q.trusted { // a query may match the ServiceKey, but not read it
			r.Key = [16]byte{}
			wire.Pack(q.table[start:], &r)
		}
	}
}

// mayChange reports whether the requester may replace or delete a service. A ServiceKey protects it
// from all ports but its own.
func (q *query) mayChange(s *service, key [16]byte) bool {
	return q.trusted || s.Key == [16]byte{} || s.Key == key || s.GID.GUID() == q.requester.GUID
}

// changeService serves a Set, which registers or renews a service, or a Delete. Like opensm, it
// takes a Delete's ServiceID, ServiceGID and P_Key whatever its component mask says.
func (q *query) changeService() {
	q.expireServices()
	want := wire.Unpack[wire.ServiceRecord](q.template)
	if !q.mask.Has(wire.ServiceLease) {
		want.Lease = indefiniteLease
	}
	i := slices.IndexFunc(q.services, func(s service) bool {
		return s.ID == want.ID && s.GID == want.GID && s.PKey == want.PKey
	})
	switch {
	case q.method == wire.MethodSet && !q.mask.Has(wire.ServiceID|wire.ServiceGID):
		q.refuse(wire.StatusTooFewComponents, "it needs the components ServiceID and ServiceGID")
	case i >= 0 && !q.mayChange(&q.services[i], want.Key):
		q.refuse(wire.StatusDenied,
			"it needs the ServiceKey that service %#x was registered with", uint64(want.ID))
	case want.PKey != 0 && q.requester.PKey(want.PKey) == 0:
		q.refuse(wire.StatusDenied, "the port must be in the service's partition %v", want.PKey)
	case q.method == wire.MethodDelete && i < 0:
		q.refuse(wire.StatusNoRecords,
			"service %#x is not registered with that GID and P_Key", uint64(want.ID))
	case q.method == wire.MethodDelete:
		want = q.services[i].ServiceRecord
		q.services = slices.Delete(q.services, i, i+1)
	case i >= 0:
		q.services[i] = service{ServiceRecord: want, registered: time.Now()}
	case len(q.services) == maxServices:
		q.refuse(wire.StatusNoResources, "it keeps at most %d services", maxServices)
	default:
		q.services = append(q.services, service{ServiceRecord: want, registered: time.Now()})
	}
	if !q.trusted {
		want.Key = [16]byte{}
	}
	q.add(&want)
}
