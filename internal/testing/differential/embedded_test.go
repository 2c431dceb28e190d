//go:build linux

package differential

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/backend/embedded"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// embeddedDevice is an endpoint on the Go library's embedded back end. It goes beneath package
// verbs, which would refuse most bad requests before the adapter saw them.
type embeddedDevice struct {
	device    backend.Device
	bytes     []byte
	pds       [pdCount]backend.PD
	cqs       [cqCount]backend.CQ
	regions   [regionCount]backend.Object
	qp        backend.QP
	srq       backend.SRQ
	ah        backend.Object
	signalAll bool // which the back end lacks, so each request is marked instead
}

// newEmbeddedPath returns the path of the Go library, with or without in-process grants.
func newEmbeddedPath(t *testing.T, name string, grants bool) *path {
	p := newPath(t, name)
	if !grants {
		// No grant is given while there is a tap, even one on no port.
		net := p.fabric.Net
		net.Do(func() { net.AddTap(&fabric.Tap{Ports: map[*fabric.Port]bool{}}) })
	}
	host := embedded.Host{Fabric: embedded.New(p.fabric.Cluster), Name: hostName}
	for i := range p.ends {
		device := Must(host.Open(adapterName(i), func(backend.Event) {}))
		t.Cleanup(device.Close)
		p.ends[i].endpoint = newEmbeddedDevice(device)
	}
	return p
}

func newEmbeddedDevice(device backend.Device) *embeddedDevice {
	d := &embeddedDevice{device: device, bytes: make([]byte, memorySize)}
	defer d.lock()()
	for i := range d.pds {
		d.pds[i] = Must(device.NewPD())
	}
	for i := range d.cqs {
		d.cqs[i] = Must(device.NewCQ(cqDepth, func() {}, nil))
	}
	return d
}

// lock takes the fabric's lock. Releasing it runs all that has been posted.
func (d *embeddedDevice) lock() (unlock func()) {
	d.device.Lock()
	return d.device.Unlock
}

func (d *embeddedDevice) memory() []byte { return d.bytes }

func (d *embeddedDevice) register(id regionID, r region) (start ib.Addr, key ib.Key) {
	defer d.lock()()
	mr, keys, err := d.pds[r.pd].Register(d.bytes[r.offset:][:r.length], r.access)
	check(err)
	d.regions[id] = mr
	return keys.Start, keys.Local
}

func (d *embeddedDevice) deregister(id regionID) {
	defer d.lock()()
	check(d.regions[id].Destroy())
}

func (d *embeddedDevice) newQP(qpType ib.QPType, c qpConfig) ib.QPN {
	defer d.lock()()
	for _, old := range []backend.Object{d.qp, d.srq, d.ah} {
		if old != nil {
			check(old.Destroy())
		}
	}
	d.srq = nil
	d.ah = nil
	if c.hasSRQ {
		d.srq = Must(d.pds[c.recvPD].NewSRQ(queueDepth, maxSGEs, nil))
	}
	qp, num, err := d.pds[qpPD].NewQP(backend.QPConfig{
		Type:   qpType,
		SendCQ: d.cqs[sendCQ],
		RecvCQ: d.cqs[recvCQ],
		SRQ:    d.srq,
		Caps: ib.QPCaps{
			SendWRs: queueDepth, RecvWRs: queueDepth,
			SendSGEs: maxSGEs, RecvSGEs: maxSGEs, Inline: maxInline,
		},
	})
	check(err)
	d.qp = qp
	d.signalAll = c.signalAll
	return num
}

func (d *embeddedDevice) modifyQP(attr ib.QPAttr, mask ib.QPAttrMask) {
	defer d.lock()()
	check(d.qp.Modify(attr, mask))
}

func (d *embeddedDevice) newAH(to ib.Path) {
	defer d.lock()()
	d.ah = Must(d.pds[qpPD].NewAH(to))
}

func (d *embeddedDevice) postRecv(list []ib.RecvWR) {
	defer d.lock()()
	var queue backend.Receiver = d.qp
	if d.srq != nil {
		queue = d.srq
	}
	Must(queue.PostRecv(list))
}

func (d *embeddedDevice) postSend(list []ib.SendWR) {
	defer d.lock()()
	var sends []backend.Send
	for _, wr := range list {
		if d.signalAll {
			wr.Flags |= ib.SendSignaled
		}
		sends = append(sends, backend.Send{SendWR: wr, AH: d.ah})
	}
	Must(d.qp.PostSend(sends))
}

func (d *embeddedDevice) poll() (all [cqCount][]ib.WC) {
	defer d.lock()()
	for id, cq := range d.cqs {
		for _, wc := range Must(cq.Poll(cqDepth)) {
			wc.Port = 0 // struct ibv_wc has no such field
			all[id] = append(all[id], wc)
		}
	}
	return all
}

func (d *embeddedDevice) queryQP() qpStatus {
	defer d.lock()()
	attr := Must(d.qp.Query())
	return qpStatus{State: attr.State, SendPSN: attr.SendPSN, RecvPSN: attr.RecvPSN}
}
