//go:build linux

package ucma

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

// event is one that the program has not read.
type event struct {
	rdmacm.Event
	ctx       *context
	child     *context
	multicast *multicast
	since     time.Time
}

// queueEvent takes an id's event. One that has not been accepted has no cookie to be named by, and gets none.
func (e *context) queueEvent(happened rdmacm.Event) {
	f, ev := e.file, event{Event: happened, ctx: e, since: time.Now()}
	switch {
	case happened.Child != nil:
		ev.child = f.newContext(happened.Child, 0)
		e.backlog--
	case e.cookie == 0:
		f.host.Net().Causes.Addf("%v lost the event %s: an id gets none until it has been accepted",
			e.ID, happened.Type.Name())
		return
	case happened.Group != nil:
		for _, g := range f.multicasts {
			if g.Membership == happened.Group {
				ev.multicast = g
			}
		}
	}
	f.setEvents(append(f.events, ev))
}

// waits reports the oldest unread event that holds something up. Programs are free to leave the
// others unread.
func (f *file) waits() []cause.Wait {
	for _, ev := range f.events {
		if ev.Type == rdmacm.Established || ev.Type == rdmacm.Disconnected || ev.Type == rdmacm.TimeWaitExit {
			continue
		}
		who := fmt.Sprintf("the event %s of %v on %s", ev.Type.Name(), f.owner, f.host.Name)
		return []cause.Wait{{Who: who, For: "the program to call rdma_get_cm_event", Since: ev.since}}
	}
	return nil
}

func (f *file) setEvents(events []event) {
	f.events = events
	f.out.SetReadable(len(events) > 0)
}

// withdraw removes some of the unread events, and returns them.
func (f *file) withdraw(which func(event) bool) (taken []event) {
	f.setEvents(slices.DeleteFunc(f.events, func(ev event) bool {
		if which(ev) {
			taken = append(taken, ev)
		}
		return which(ev)
	}))
	return taken
}

func (ev *event) encode() []byte {
	p, about := &ev.Params, &ev.ctx.userHandle
	if ev.multicast != nil {
		about = &ev.multicast.userHandle
	}
	out := abi.CMEventResp{Cookie: about.cookie, ID: about.number, Type: uint32(ev.Type), Status: int32(ev.Status), CMECE: abi.CMECE{Vendor: p.Vendor, Options: p.Options}}
	if ev.Err != nil {
		out.Status = -int32(cause.Errno(ev.Err))
	}
	transport := ev.ctx.Transport
	if ev.child != nil {
		out.ID = ev.child.number
	}
	var private [256]byte
	size := uint8(copy(private[:], p.Private))
	if transport == wire.UD {
		copy(out.Params[:], abi.Encode(abi.CMUDParam{QPN: p.QPN, QKey: p.QKey, Path: ahAttr(ev.Path), Private: private, PrivateLen: size}))
	} else {
		copy(out.Params[:], abi.Encode(abi.CMConnParam{
			QPN: p.QPN, Private: private, PrivateLen: size, Resources: p.Resources, Depth: p.Depth,
			SRQ: abi.Flag(p.SRQ), FlowControl: abi.Flag(p.FlowControl), Retries: p.Retries, RNRRetries: p.RNRRetries,
		}))
	}
	return abi.Encode(out)
}

func (r *request) getEvent(response *ib.Addr) error {
	const optional = 12
	if len(r.events) == 0 {
		return unix.EAGAIN
	}
	ev := r.events[0]
	if err := r.respond(*response, ev.encode(), optional); err != nil {
		return err
	}
	if ev.ctx.reported++; ev.multicast != nil {
		ev.multicast.reported++
	} else if ev.child != nil {
		ev.ctx.backlog++
	}
	r.events[0] = event{}
	r.setEvents(r.events[1:])
	return nil
}
