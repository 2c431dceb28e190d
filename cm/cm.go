// Package cm connects RC QPs by IP address, as rdma_cm does, and has a net.Conn on top of that.
//
// An address is "host:port". Errors are of the type *verbs.Error, and for streams
// *net.OpError. A refusal matches syscall.ECONNREFUSED.
package cm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

// The most bytes of private data. What arrives is padded with zeros to at least this length.
const (
	MaxDialData   = 56
	MaxAcceptData = 196
	MaxRejectData = 148
)

// RejectError says that the peer has refused a connection.
type RejectError struct {
	// Reason is InfiniBand's: 8 if nobody listens, and 28 if the program has refused.
	Reason int
	Data   []byte
}

func (e *RejectError) Error() string {
	switch wire.Reason(e.Reason) {
	case wire.RejectNoListener:
		return "nobody listens there"
	case wire.RejectByConsumer:
		return "the peer has refused"
	default:
		return fmt.Sprintf("the peer has refused, for reason %d", e.Reason)
	}
}

// Unwrap returns syscall.ECONNREFUSED.
func (*RejectError) Unwrap() error { return syscall.ECONNREFUSED }

func failed(op string, err error) error {
	if _, ours := errors.AsType[*verbs.Error](err); err == nil || ours {
		return err
	}
	why, kind := backend.Explain(err)
	return &verbs.Error{Op: op, Cause: why, Err: kind}
}

func checkData(data []byte, most int) error {
	if len(data) > most {
		return cause.Refuse("", syscall.EINVAL, "there is room for %d bytes of private data, not %d", most, len(data))
	}
	return nil
}

// newID returns an id, and the address that some text stands for. No host means any.
func newID(ctx context.Context, host *verbs.Host, address string) (id backend.ID, at netip.AddrPort, err error) {
	back := (*backend.Ref)(host).Host()
	name, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return nil, at, cause.Refuse("", syscall.EINVAL, "an address is HOST:PORT, with a number for the port")
	}
	ip, err := netip.ParseAddr(name)
	if name == "" {
		ip, err = netip.IPv4Unspecified(), nil
	} else if err != nil {
		ip, err = back.Lookup(ctx, name)
	}
	if err == nil {
		id, err = back.NewID()
	}
	return id, netip.AddrPortFrom(ip, uint16(port)), err
}

// await returns an id's next event, unless that is not the one that is wanted.
func await(ctx context.Context, id backend.ID, wanted rdmacm.EventType) (backend.CMEvent, error) {
	e, err := id.Events().Get(ctx)
	switch {
	case err != nil, e.Type == wanted:
	case e.Type == rdmacm.Rejected:
		err = &RejectError{e.Status, e.Data}
	case e.Type == rdmacm.DeviceRemoval:
		err = verbs.ErrRemoved
	case e.Err != nil:
		err = e.Err
	default:
		err = cause.Refuse("", syscall.ECONNRESET, "the peer has gone")
	}
	return e, err
}
