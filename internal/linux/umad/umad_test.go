//go:build linux

package umad

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/mem"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	vendorClass      = 0x32 // one that has an OUI and RMPP
	vendorOUI        = 0x001405
	vendorHeaderSize = 40
	anySize          = 1 << 16 // a buffer that takes any message of these tests
)

// fakePipe takes two packets.
type fakePipe struct {
	posted   [][]byte
	readable bool
}

func (p *fakePipe) Post(packet []byte) bool {
	if p.readable || len(p.posted) == 2 || len(packet) > chardev.MaxPosted {
		return false
	}
	p.posted = append(p.posted, packet)
	return true
}

func (p *fakePipe) TakeBack() [][]byte {
	packets := p.posted
	p.posted = nil
	return packets
}

func (p *fakePipe) SetReadable(readable bool) { p.readable = readable }
func (p *fakePipe) Fail()                     { *p = fakePipe{readable: true} }

// program has a device open. Its methods take the Loop.
type program struct {
	t          *testing.T
	fabric     *Fabric
	device     chardev.Device
	pipe       *fakePipe
	headerSize int
}

// simulate runs a test on a fabric in simulated time.
func simulate(t *testing.T, test func(t *testing.T, f *Fabric)) {
	synctest.Test(t, func(t *testing.T) { test(t, FromYAML(t, Ring)) })
}

func open(t *testing.T, f *Fabric, place string) *program {
	p := &program{t: t, fabric: f, pipe: new(fakePipe), headerSize: abi.MADHeaderSize}
	adapter := f.Device(place)
	port := f.Port(place)
	f.Net.Do(func() { p.device = Must(Opener(adapter, f.MAD.Port(port))(7, p.pipe)) })
	return p
}

func callerWith(memory []byte) chardev.Caller { return chardev.Caller{Memory: &mem.Buffer{B: memory}} }

func (p *program) ioctl(request uint32, arg []byte) (err error) {
	p.fabric.Net.Do(func() { err = p.device.Ioctl(callerWith(arg), request, 0) })
	return err
}

func (p *program) register(r abi.MADRegReq2) abi.AgentID {
	p.t.Helper()
	arg := abi.Encode(r)
	p.want(nil, p.ioctl(abi.RegisterAgent2, arg))
	return abi.Decode[abi.AgentID](arg)
}

func (p *program) write(h abi.MADHeader, message []byte) (err error) {
	b := slices.Concat(abi.Encode(h)[:p.headerSize], message)
	var n int
	p.fabric.Net.Do(func() { n, err = p.device.Write(callerWith(b), 0, len(b)) })
	if err == nil && n != len(b) {
		p.t.Errorf("writing %d bytes returned %d", len(b), n)
	}
	return err
}

// read returns the whole buffer if the read fails.
func (p *program) read(size int) (b []byte, err error) {
	b = make([]byte, size)
	var n int
	p.fabric.Net.Do(func() { n, err = p.device.Read(callerWith(b), 0, size) })
	if err != nil {
		return b, err
	}
	return b[:n], nil
}

func (p *program) mustRead() (abi.MADHeader, []byte) {
	p.t.Helper()
	b, err := p.read(anySize)
	p.want(nil, err)
	return abi.Decode[abi.MADHeader](b[:p.headerSize]), b[p.headerSize:]
}

func (p *program) readError(size int) error {
	_, err := p.read(size)
	return err
}

// pollsReadable reports what poll would.
func (p *program) pollsReadable() (readable bool) {
	p.fabric.Net.Do(func() { readable = p.pipe.readable || len(p.pipe.posted) > 0 })
	return readable
}

func (p *program) want(want, got error) {
	p.t.Helper()
	if !errors.Is(got, want) {
		p.t.Fatalf("got %v, want %v", got, want)
	}
}

// toB returns the header of a request to the host b, which waits a second for its response.
func (p *program) toB(qp ib.QPN, agent abi.AgentID) abi.MADHeader {
	lid := p.fabric.Settings("b").LID
	return abi.MADHeader{Agent: agent, Timeout: 1000, QPN: abi.ToBig32(qp), LID: abi.ToBig16(lid)}
}

func getNodeInfo(tid wire.TID) []byte {
	m := wire.NewMAD(wire.ClassSubnet, wire.MethodGet, wire.AttrNodeInfo, 0)
	m.SetTID(tid)
	return m[:]
}

// vendorServer takes the Sets of the vendor's class.
func vendorServer() abi.MADRegReq2 {
	r := vendorClient()
	r.Methods = mad.MethodsOf(wire.MethodSet)
	return r
}

func vendorClient() abi.MADRegReq2 {
	return abi.MADRegReq2{QPN: ib.QP1, Class: vendorClass, Version: 1, OUI: vendorOUI, RMPP: 1}
}

func vendorSet() *wire.MAD {
	m := wire.NewMAD(vendorClass, wire.MethodSet, 1, 0)
	m[38], m[39] = vendorOUI>>8, vendorOUI&0xff
	return m
}

// longVendorSet returns a request that RMPP has to split.
func longVendorSet(data []byte) []byte {
	m := vendorSet()
	m.SetRMPP(wire.RMPP{Type: wire.RMPPData})
	return slices.Concat(m[:vendorHeaderSize], data)
}

func TestAResponseComesBackToItsAgent(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		p := open(t, f, "a")
		p.register(abi.MADRegReq2{})
		agent := p.register(abi.MADRegReq2{})
		p.want(unix.EAGAIN, p.readError(anySize))

		request := p.toB(ib.QP0, agent)
		p.want(nil, p.write(request, getNodeInfo(0xffff_ffff_0000_0042)))
		if !p.pollsReadable() {
			t.Error("the response does not show in poll")
		}
		h, b := p.mustRead()
		if want := (abi.MADHeader{Agent: 1, Length: 64 + 256, LID: request.LID}); h != want {
			t.Errorf("the header is %+v, want %+v", h, want)
		}
		m := (*wire.MAD)(b)
		if m.Method() != wire.MethodGetResp || uint32(m.TID()) != 0x42 || m.TID()>>32 == 0xffff_ffff {
			t.Errorf("got %s, with the transaction id %#x", m.Describe(), m.TID())
		}
		if p.pollsReadable() {
			t.Error("an empty file is readable")
		}
		f.WantQuiet()
	})
}

func TestTheFirstAgentFixesTheHeaderSize(t *testing.T) {
	type step struct {
		request uint32
		want    error
	}
	enable := step{request: abi.EnablePKey}
	old := step{request: abi.RegisterAgent}
	modern := step{request: abi.RegisterAgent2}
	for name, c := range map[string]struct {
		steps []step
		size  int
	}{
		"old":             {[]step{old}, 56},
		"enabled":         {[]step{enable, old}, 64},
		"enabled late":    {[]step{old, {request: abi.EnablePKey, want: unix.EINVAL}}, 56},
		"modern":          {[]step{modern}, 64},
		"modern then old": {[]step{modern, old}, 64},
		"old then modern": {[]step{old, modern}, 56},
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t, FromYAML(t, Ring), "a")
			p.headerSize = c.size
			for _, s := range c.steps {
				p.want(s.want, p.ioctl(s.request, abi.Encode(abi.MADRegReq2{})))
			}
			p.want(nil, p.write(p.toB(ib.QP0, 0), getNodeInfo(1)))
			if h, m := p.mustRead(); len(m) != wire.MADSize || int(h.Length) != c.size+wire.MADSize {
				t.Errorf("read %d bytes after the header %+v", len(m), h)
			}
		})
	}
}

func TestRefusedRegistrations(t *testing.T) {
	p := open(t, FromYAML(t, Ring), "a")
	p.want(unix.ENOTTY, p.ioctl(0x1b7f, nil))
	for _, request := range []uint32{abi.RegisterAgent, abi.RegisterAgent2, abi.UnregisterAgent} {
		p.want(unix.EFAULT, p.ioctl(request, nil))
	}
	for _, r := range []abi.MADRegReq2{{QPN: 2}, {RMPP: 2}, {OUI: 1 << 24}} {
		p.want(unix.EINVAL, p.ioctl(abi.RegisterAgent2, abi.Encode(r)))
	}

	arg := abi.Encode(abi.MADRegReq2{Flags: 0x80})
	p.want(unix.EINVAL, p.ioctl(abi.RegisterAgent2, arg))
	if flags := abi.Decode[abi.MADRegReq2](arg).Flags; flags != abi.UserRMPP {
		t.Errorf("the known flags are said to be %#x", flags)
	}

	p.want(nil, p.ioctl(abi.EnablePKey, nil)) // none of those has counted as an agent
	p.register(vendorServer())
	p.want(unix.EINVAL, p.ioctl(abi.RegisterAgent2, abi.Encode(vendorServer())))
}

func TestAgentsGetTheLowestFreeID(t *testing.T) {
	p := open(t, FromYAML(t, Ring), "a")
	for want := range abi.AgentID(32) {
		if id := p.register(abi.MADRegReq2{}); id != want {
			t.Fatalf("got agent %d, want %d", id, want)
		}
	}
	p.want(unix.ENOMEM, p.ioctl(abi.RegisterAgent2, abi.Encode(abi.MADRegReq2{})))
	p.want(nil, p.ioctl(abi.UnregisterAgent, abi.Encode(abi.AgentID(5))))
	p.want(unix.EINVAL, p.ioctl(abi.UnregisterAgent, abi.Encode(abi.AgentID(5))))
	p.want(unix.EINVAL, p.ioctl(abi.UnregisterAgent, abi.Encode(abi.AgentID(32))))
	if id := p.register(abi.MADRegReq2{}); id != 5 {
		t.Errorf("got agent %d, want 5", id)
	}
}

func TestRefusedWrites(t *testing.T) {
	p := open(t, FromYAML(t, Ring), "a")
	agent := p.register(abi.MADRegReq2{})
	request := getNodeInfo(1)
	p.want(unix.EINVAL, p.write(p.toB(ib.QP0, agent), request[:wire.RMPPEnd-1]))
	p.want(unix.EINVAL, p.write(p.toB(ib.QP0, agent), append(request, 0)))
	p.want(unix.EINVAL, p.write(p.toB(ib.QP0, 32), request))
	p.want(unix.EIO, p.write(p.toB(ib.QP0, agent+1), request))
	for size, want := range map[int]error{320: unix.EFAULT, poolSize + 1: unix.ENOMEM} {
		var err error
		p.fabric.Net.Do(func() { _, err = p.device.Write(callerWith(nil), 0, size) })
		p.want(want, err)
	}
	p.want(unix.EAGAIN, p.readError(anySize))
}

func TestARequestTimesOutAfterItsRetries(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		p := open(t, f, "a")
		const unusedLID ib.LID = 99
		request := abi.MADHeader{Agent: p.register(abi.MADRegReq2{}), Timeout: 100, Retries: 2}
		request.LID = abi.ToBig16(unusedLID)
		p.want(nil, p.write(request, getNodeInfo(0x42)))
		time.Sleep(299 * time.Millisecond)
		p.want(unix.EAGAIN, p.readError(anySize))
		time.Sleep(2 * time.Millisecond)

		h, b := p.mustRead()
		request.Status = uint32(unix.ETIMEDOUT)
		if h != request || len(b) != wire.MADHeaderSize || b[15] != 0x42 {
			t.Errorf("read %+v and %x, want the start of the request", h, b)
		}

		// Without a time-out no response is expected, and an agent that has gone hears of none.
		p.want(nil, p.write(abi.MADHeader{LID: request.LID}, getNodeInfo(1)))
		p.want(nil, p.write(request, getNodeInfo(2)))
		p.want(nil, p.ioctl(abi.UnregisterAgent, abi.Encode(request.Agent)))
		time.Sleep(time.Minute)
		p.want(unix.EAGAIN, p.readError(anySize))
	})
}

func TestAServerAnswersWithTheHeaderThatItHasRead(t *testing.T) {
	f := FromYAML(t, Ring)
	client, server := open(t, f, "a"), open(t, f, "b")
	old := abi.MADRegReq{
		QPN:     1,
		Class:   vendorClass,
		Version: 1,
		OUI:     [3]byte{0x00, 0x14, 0x05},
		Methods: mad.MethodsOf(wire.MethodSet),
	}
	server.want(nil, server.ioctl(abi.EnablePKey, nil))
	server.want(nil, server.ioctl(abi.RegisterAgent, abi.Encode(old)))

	gidOf := func(place string) ib.GID { return ib.NewGID(f.Settings(place).Prefix, f.Port(place).GUID) }
	request := client.toB(ib.QP1, client.register(vendorClient()))
	request.Timeout = 60_000
	request.SL = 3
	request.Global = 1
	request.GID = gidOf("b")
	request.TrafficClass = 5
	request.FlowLabel = abi.ToBig32(uint32(0x12345))
	client.want(nil, client.write(request, vendorSet()[:]))

	h, b := server.mustRead()
	want := request
	want.Timeout = 0
	want.Length = 64 + 256
	want.LID = abi.ToBig16(f.Settings("a").LID)
	want.GID = gidOf("a")
	want.HopLimit = h.HopLimit
	if h != want {
		t.Errorf("the server has read %+v, want %+v", h, want)
	}
	(*wire.MAD)(b).Answer(wire.StatusOK)
	server.want(nil, server.write(h, b))
	if _, response := client.mustRead(); !bytes.Equal(response, b) {
		t.Errorf("the client has read %x, want %x", response, b)
	}
}

func TestAShortBufferLearnsTheLengthAndLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		client, server := open(t, f, "a"), open(t, f, "b")
		server.register(vendorServer())
		data := bytes.Repeat([]byte("0123456789"), 100)
		client.want(nil, client.write(client.toB(ib.QP1, client.register(vendorClient())), longVendorSet(data)))

		const headers = abi.MADHeaderSize + vendorHeaderSize
		server.want(unix.EINVAL, server.readError(abi.MADHeaderSize-1))
		server.want(unix.EINVAL, server.readError(abi.MADHeaderSize+wire.MADSize-1))
		start, err := server.read(abi.MADHeaderSize + wire.MADSize)
		server.want(unix.ENOSPC, err)
		length := int(abi.Decode[abi.MADHeader](start).Length)
		if length != headers+len(data) || !bytes.HasPrefix(data, start[headers:]) {
			t.Fatalf("the start of the message is %x", start)
		}
		server.want(unix.ENOSPC, server.readError(length-1))
		f.Net.Do(func() { _, err = server.device.Read(callerWith(nil), 0, length) })
		server.want(unix.EFAULT, err)

		if whole, err := server.read(length); err != nil || !bytes.Equal(whole[headers:], data) {
			t.Errorf("the whole message is %x, %v", whole, err)
		}
	})
}

func TestAnAgentWithUserRMPPReadsSegments(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		client, server := open(t, f, "a"), open(t, f, "b")
		r := vendorServer()
		r.Flags = abi.UserRMPP
		server.register(r)
		request := client.toB(ib.QP1, client.register(vendorClient()))
		client.want(nil, client.write(request, longVendorSet(make([]byte, 1000))))
		_, b := server.mustRead()
		if rmpp := (*wire.MAD)(b).RMPP(); len(b) != wire.MADSize || !rmpp.First || rmpp.Last {
			t.Errorf("read %d bytes with %+v, want the first segment", len(b), rmpp)
		}
	})
}

func TestMADsKeepTheirOrderBetweenThePipeAndTheQueue(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		p := open(t, f, "a")
		request := p.toB(ib.QP0, p.register(abi.MADRegReq2{}))
		const count = 7
		for tid := range wire.TID(count) {
			p.want(nil, p.write(request, getNodeInfo(tid)))
		}
		f.WantWait("the program to read its MADs")
		for tid := range uint32(count) {
			var b []byte
			if tid%3 == 1 { // as the preloaded library does
				b = p.pipe.posted[0][p.headerSize:]
				p.pipe.posted = p.pipe.posted[1:]
			} else {
				_, b = p.mustRead()
			}
			if got := uint32((*wire.MAD)(b).TID()); got != tid {
				t.Fatalf("read response %d, want %d", got, tid)
			}
		}
		f.WantQuiet()
		if used := p.device.(*file).pool.HW().Used(); used != 0 || p.pollsReadable() {
			t.Errorf("%d bytes are still taken, or the file is readable", used)
		}
	})
}

func TestRemovingTheAdapterFailsEveryCall(t *testing.T) {
	f := FromYAML(t, Ring)
	p := open(t, f, "c")
	request := p.toB(ib.QP0, p.register(abi.MADRegReq2{}))
	f.Change(f.Device("c").Remove)
	if !p.pollsReadable() {
		t.Error("a reader is not woken")
	}
	p.want(unix.EIO, p.readError(anySize))
	p.want(unix.EIO, p.write(request, getNodeInfo(1)))
	p.want(unix.EPIPE, p.ioctl(abi.RegisterAgent2, abi.Encode(abi.MADRegReq2{})))
	if !p.pollsReadable() {
		t.Error("a reader would block")
	}
}

func TestClosingFreesTheAgentsMethods(t *testing.T) {
	f := FromYAML(t, Ring)
	first := open(t, f, "b")
	first.register(vendorServer())
	second := open(t, f, "b")
	second.want(unix.EINVAL, second.ioctl(abi.RegisterAgent2, abi.Encode(vendorServer())))
	f.Net.Do(first.device.Close)
	second.register(vendorServer())
}
