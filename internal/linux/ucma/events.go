//go:build linux

package ucma

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

// event is an event that the program has not read yet. It is Linux's struct ucma_event.
type event struct {
	rdmacm.Event
	ctx       *context   // the id that it happened on, which for a connection request is the listener
	child     *context   // the new id of a connection request, or nil
	multicast *multicast // the membership that it is about, or nil
	since     time.Time
}

// queueEvent is the event handler of a context's id. The new id of a connection request has no
// cookie until the program accepts it, so until then its events are dropped.
func (ctx *context) queueEvent(e rdmacm.Event) {
	f := ctx.file
	ev := event{Event: e, ctx: ctx, since: time.Now()}
	switch {
	case e.Child != nil:
		ev.child = f.newContext(e.Child, 0)
		ctx.backlog--
	case ctx.cookie == 0:
		f.host.Net().Causes.Addf("%v lost the event %s: an id gets none until it has been accepted",
			ctx.ID, e.Type.Name())
		return
	case e.Group != nil:
		for _, mc := range f.multicasts {
			if mc.Membership == e.Group {
				ev.multicast = mc
			}
		}
	}
	f.setEvents(append(f.events, ev))
}

// waits tells `verbena why` of the oldest unread event that holds something up.
func (f *file) waits() []cause.Wait {
	for _, ev := range f.events {
		if mayStayUnread(ev.Type) {
			continue
		}
		who := fmt.Sprintf("the event %s of %v on %s", ev.Type.Name(), f.owner, f.host.Name)
		return []cause.Wait{{Who: who, For: "the program to call rdma_get_cm_event", Since: ev.since}}
	}
	return nil
}

// mayStayUnread reports whether a correct program may never read an event of a type.
func mayStayUnread(t rdmacm.EventType) bool {
	return t == rdmacm.Established || t == rdmacm.Disconnected || t == rdmacm.TimeWaitExit
}

// setEvents replaces the unread events, and makes the file readable to poll if there are any.
func (f *file) setEvents(events []event) {
	f.events = events
	f.out.SetReadable(len(events) > 0)
}

// withdraw removes the unread events that match, and returns them.
func (f *file) withdraw(matches func(event) bool) (taken []event) {
	f.setEvents(slices.DeleteFunc(f.events, func(ev event) bool {
		if matches(ev) {
			taken = append(taken, ev)
		}
		return matches(ev)
	}))
	return taken
}

// encode returns the event as an abi.CMEventResp.
func (ev *event) encode() []byte {
	about := &ev.ctx.userHandle
	if ev.multicast != nil {
		about = &ev.multicast.userHandle
	}
	out := abi.CMEventResp{
		Cookie: about.cookie,
		ID:     about.number,
		Type:   uint32(ev.Type),
		Status: int32(ev.Status),
		ECE:    abi.CMECE{Vendor: ev.Params.Vendor, Options: ev.Params.Options},
	}
	if ev.Err != nil {
		out.Status = -int32(cause.Errno(ev.Err))
	}
	if ev.child != nil {
		out.ID = ev.child.number // the cookie is still the listener's
	}
	copy(out.Params[:], ev.encodeParams())
	return abi.Encode(out)
}

// encodeParams returns the member of the event's union that suits the id's transport.
func (ev *event) encodeParams() []byte {
	p := &ev.Params
	var private [abi.MaxPrivateData]byte
	privateLen := uint8(copy(private[:], p.Private))
	if ev.ctx.Transport == wire.UD {
		return abi.Encode(abi.CMUDParam{
			QPN:        p.QPN,
			QKey:       p.QKey,
			Path:       ahAttr(ev.Path),
			Private:    private,
			PrivateLen: privateLen,
		})
	}
	return abi.Encode(abi.CMConnParam{
		QPN:         p.QPN,
		Private:     private,
		PrivateLen:  privateLen,
		Resources:   p.Resources,
		Depth:       p.Depth,
		SRQ:         abi.Flag(p.SRQ),
		FlowControl: abi.Flag(p.FlowControl),
		Retries:     p.Retries,
		RNRRetries:  p.RNRRetries,
	})
}

// getEvent serves rdma_get_cm_event. If there is no event it returns EAGAIN, and package chardev
// makes a blocking caller wait.
func (r *request) getEvent(in *abi.CMGetEventArgs) error {
	const tail = 4 + eceSize // a reserved word, and the ECE
	if len(r.events) == 0 {
		return unix.EAGAIN
	}
	ev := r.events[0]
	if err := r.respondWithOptionalTail(in.Response, ev.encode(), tail); err != nil {
		return err
	}
	ev.ctx.reported++
	if ev.multicast != nil {
		ev.multicast.reported++
	}
	if ev.child != nil {
		ev.ctx.backlog++
	}
	r.events[0] = event{} // for the garbage collector
	r.setEvents(r.events[1:])
	return nil
}
