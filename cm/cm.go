// Package cm connects RC QPs by IP address, as the RDMA connection manager (librdmacm) does,
// and offers a net.Conn on top of that.
//
// [Dial] and [Listen] connect QPs that the program has made with package verbs. [DialStream] and
// [ListenStream] make all that they need themselves, and give a byte stream. [Join] joins a
// multicast group, for UD QPs.
//
// An address is "host:port", where the host is an IP address or a name. On an embedded fabric a
// name is a place, such as "node2" or "node2/hca1".
//
// Errors are of the type *verbs.Error, which a stream wraps in a *net.OpError. If the peer has
// refused a connection, the error wraps a [*RejectError] and matches syscall.ECONNREFUSED.
package cm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

// These are the most bytes of private data that each message can carry. The peer gets the data
// padded with zeros to at least this length, and is not told its true length.
const (
	MaxDialData   = 56
	MaxAcceptData = 196
	MaxRejectData = 148
)

// resolveTimeout is the time allowed for resolving an address, and again for resolving a route.
const resolveTimeout = 2 * time.Second

// RejectError says that the peer has refused a connection (with a CM REJ).
type RejectError struct {
	// Reason is InfiniBand's code: 8 if nobody listens, and 28 if the program has refused.
	Reason int
	// Data is the private data that the peer gave to Request.Reject.
	Data []byte
}

// Error describes the reason.
func (e *RejectError) Error() string {
	switch wire.RejectReason(e.Reason) {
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

// failed wraps an error in a *verbs.Error, unless it is nil or is one already.
func failed(op string, err error) error {
	if _, wrapped := errors.AsType[*verbs.Error](err); err == nil || wrapped {
		return err
	}
	why, kind := backend.Explain(err)
	return &verbs.Error{Op: op, Cause: why, Err: kind}
}

func invalid(format string, args ...any) error {
	return cause.Refuse("", syscall.EINVAL, format, args...)
}

func checkData(data []byte, most int) error {
	if len(data) > most {
		return invalid("there is room for %d bytes of private data, not %d", most, len(data))
	}
	return nil
}

func backendOf(host *verbs.Host) backend.Host { return (*backend.Ref)(host).Host() }

// parseAddress reads "host:port". An empty host means any IPv4 address.
func parseAddress(ctx context.Context, host *verbs.Host, address string) (netip.AddrPort, error) {
	name, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return netip.AddrPort{}, invalid("an address is HOST:PORT, with a number for the port")
	}
	if name == "" {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port)), nil
	}
	ip, err := lookUp(ctx, host, name)
	return netip.AddrPortFrom(ip, uint16(port)), err
}

// lookUp reads an IP address, or finds that of a name.
func lookUp(ctx context.Context, host *verbs.Host, name string) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip, nil
	}
	return backendOf(host).Lookup(ctx, name)
}

// await waits for an id's next event. If that is not of the wanted type, it returns an error too.
func await(ctx context.Context, id backend.ID, wanted rdmacm.EventType) (backend.CMEvent, error) {
	e, err := id.Events().Get(ctx)
	switch {
	case err != nil:
		return e, err
	case e.Type == wanted:
		return e, nil
	case e.Type == rdmacm.Rejected:
		return e, &RejectError{Reason: e.Status, Data: e.Data}
	case e.Type == rdmacm.DeviceRemoval:
		return e, verbs.ErrRemoved
	case e.Err != nil:
		return e, e.Err
	default:
		return e, cause.Refuse("", syscall.ECONNRESET, "the peer has gone")
	}
}
