package cm

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/verbs"
)

// Membership keeps one of a host's ports in a multicast group. It has no QP of its own.
//
// To use the group, create a UD QP on its Adapter, with its PKey and QKey and the port of its
// Path. To receive, attach that QP to the GID and the LID of the Path, with [verbs.QP.Attach].
// To send, make an address handle from the Path, and address [verbs.MulticastQP] with the QKey.
// The membership and those objects may be closed in any order.
type Membership struct {
	id    backend.ID
	route backend.Route
	path  verbs.Path
	qkey  verbs.QKey
	done  chan struct{}
	err   error // valid once done is closed
}

// Join asks the subnet administrator to make a port a full member of a multicast group, as
// rdma_join_multicast does in the UDP port space. The group is created if it does not exist.
//
// group is an IP multicast address, such as "239.1.2.3". local is the name or the IP address of
// the port that joins, and must be of the same IP version. If it is empty, the host's route to
// the group decides, which on an embedded fabric leads to the first active port. Neither has a
// port number.
func Join(ctx context.Context, host *verbs.Host, local, group string) (*Membership, error) {
	op := "join " + group
	groupIP, err := netip.ParseAddr(group)
	if err != nil || !groupIP.IsMulticast() {
		return nil, failed(op, invalid("a group is an IP multicast address, such as 239.1.2.3 or ff0e::123"))
	}
	var localIP netip.Addr
	if local != "" {
		localIP, err = lookUp(ctx, host, local)
		if err != nil {
			return nil, failed(op, err)
		}
	}
	id, err := backendOf(host).NewID(rdmacm.SpaceUDP)
	if err != nil {
		return nil, failed(op, err)
	}
	joined, err := join(ctx, id, localIP, groupIP)
	if err != nil {
		id.Close()
		return nil, failed(op, err)
	}
	m := &Membership{
		id:    id,
		route: id.Route(),
		path:  pathOf(joined.Path),
		qkey:  verbs.QKey(joined.QKey),
		done:  make(chan struct{}),
	}
	go m.awaitEnd(group)
	return m, nil
}

// join binds an id to the port that leads to a group, and returns the event of its joining.
func join(ctx context.Context, id backend.ID, local, group netip.Addr) (backend.CMEvent, error) {
	if err := resolveAddr(ctx, id, local, netip.AddrPortFrom(group, 0)); err != nil {
		return backend.CMEvent{}, err
	}
	if err := id.Join(group); err != nil {
		return backend.CMEvent{}, err
	}
	return await(ctx, id, rdmacm.MulticastJoin)
}

func (m *Membership) awaitEnd(group string) {
	defer close(m.done)
	for m.err == nil {
		_, err := await(context.Background(), m.id, rdmacm.MulticastJoin)
		m.err = failed("stay in group "+group, err)
	}
}

// Adapter returns the name of the adapter whose port has joined.
func (m *Membership) Adapter() string { return m.route.Adapter }

// Path returns the path from that port to the group. Its GID and LID are the group's.
func (m *Membership) Path() verbs.Path { return m.path }

// PKey returns the partition that the group is in.
func (m *Membership) PKey() verbs.PKey {
	return verbs.PKey(cmp.Or(m.route.PKey, ib.DefaultPKey)) // on RoCE, Linux reports 0
}

// QKey returns the Q_Key that the group's datagrams carry.
func (m *Membership) QKey() verbs.QKey { return m.qkey }

// Done returns a channel that is closed when the membership has ended. It is never renewed: to
// go on, close it and join again, which may give the group another LID.
func (m *Membership) Done() <-chan struct{} { return m.done }

// Err returns nil until Done is closed, and then why the membership has ended. That matches
// verbs.ErrClosed after Close, verbs.ErrRemoved if the adapter was unplugged, and
// syscall.ENETRESET if the port has lost its link, its subnet manager or the partition.
func (m *Membership) Err() error {
	if m.isZero() {
		return failed("stay in a group", backend.ZeroValue("Membership"))
	}
	select {
	case <-m.done:
		return m.err
	default:
		return nil
	}
}

// Close frees the membership, and must be called even if it has already ended. The port leaves
// the group unless it has another membership of it. Close does not wait for the subnet
// administrator, and detaches no QP.
func (m *Membership) Close() error {
	if m.isZero() {
		return failed("close", backend.ZeroValue("Membership"))
	}
	m.id.Close()
	<-m.done
	return nil
}

func (m *Membership) isZero() bool { return m == nil || m.id == nil }
