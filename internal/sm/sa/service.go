package sa

import (
	"math"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	maxServices = 1 << 16
	forEver     = math.MaxUint32
)

type service struct {
	wire.ServiceRecord
	registered time.Time
}

// left returns the seconds of the lease that are left.
func (s *service) left() uint32 {
	if s.Lease == forEver {
		return forEver
	}
	return s.Lease - uint32(min(time.Since(s.registered).Seconds(), float64(s.Lease)))
}

func (a *Administrator) expireServices() {
	a.services = slices.DeleteFunc(a.services, func(s service) bool { return s.left() == 0 })
}

func (a *Administrator) dropServices(port ib.GUID) {
	a.services = slices.DeleteFunc(a.services, func(s service) bool { return s.GID.GUID() == port })
}

func (q *query) listServices() {
	q.expireServices()
	for _, s := range q.services {
		r := s.ServiceRecord
		if r.Lease = s.left(); !q.trusted {
			r.Key = [16]byte{}
		}
		if q.trusted || r.PKey == 0 || q.from.Key(r.PKey) != 0 {
			q.offer(&r)
		}
	}
}

func (q *query) changeService() {
	q.expireServices()
	want := wire.Unpack[wire.ServiceRecord](q.template)
	if !q.chosen.Has(wire.ServiceLease) {
		want.Lease = forEver
	}
	i := slices.IndexFunc(q.services, func(s service) bool { return s.ID == want.ID && s.GID == want.GID && s.PKey == want.PKey })
	switch {
	case !q.chosen.Has(wire.ServiceID | wire.ServiceGID):
		q.refuse(wire.StatusTooFewComponents, "it needs the components ServiceID and ServiceGID")
	case i >= 0 && q.services[i].Key != want.Key:
		q.refuse(wire.StatusDenied, "it needs the ServiceKey that service %#x was registered with", uint64(want.ID))
	case want.PKey != 0 && q.from.Key(want.PKey) == 0:
		q.refuse(wire.StatusDenied, "the port must be in the service's partition %v", want.PKey)
	case q.method == wire.MethodDelete && i < 0:
		q.refuse(wire.StatusNoRecords, "service %#x is not registered with that GID and P_Key", uint64(want.ID))
	case q.method == wire.MethodDelete:
		want, q.services = q.services[i].ServiceRecord, slices.Delete(q.services, i, i+1)
	case i >= 0:
		q.services[i] = service{want, time.Now()}
	case len(q.services) == maxServices:
		q.refuse(wire.StatusNoResources, "it keeps at most %d services", maxServices)
	default:
		q.services = append(q.services, service{want, time.Now()})
	}
	q.add(&want)
}
