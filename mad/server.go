package mad

import (
	"cmp"
	"context"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	inner "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

// Service says which requests a server takes.
type Service struct {
	Class   Class
	Version uint8    // 0 is 1
	OUI     uint32   // for the vendor classes from 0x30 to 0x4f
	Methods []Method // none is Get and Set
}

// Server takes the requests that come to a port.
type Server struct{ agent backend.Agent }

// Listen returns a server on a port of an adapter. Port 0 is 1.
func Listen(host *verbs.Host, adapter string, port verbs.PortNum, s Service) (*Server, error) {
	r := inner.Registration{QP: qpOf(wire.Class(s.Class)), Class: wire.Class(s.Class), Version: cmp.Or(s.Version, 1), OUI: s.OUI}
	methods := []wire.Method{wire.MethodGet, wire.MethodSet}[:2-min(2, 2*len(s.Methods))]
	for _, m := range s.Methods {
		if methods = append(methods, wire.Method(m)); m >= 0x80 {
			return nil, failed("listen for MADs", cause.Refuse("", syscall.EINVAL, "method %#x is a response", uint8(m)))
		}
	}
	r.Methods = inner.MethodsOf(methods...)
	agent, err := (*backend.Ref)(host).Host().NewAgent(adapter, ib.PortNum(cmp.Or(port, 1)), r)
	if err != nil {
		return nil, failed("listen for MADs", err)
	}
	return &Server{agent}, nil
}

// Close ends the server.
func (s *Server) Close() error {
	s.agent.Close()
	return nil
}

// Request is a datagram that has come to a server.
type Request struct {
	Datagram
	From verbs.LID

	server  *Server
	message *inner.Message
}

// Next waits for a request.
func (s *Server) Next(ctx context.Context) (*Request, error) {
	m, err := s.agent.Requests().Get(ctx)
	if err != nil {
		return nil, failed("wait for a MAD", err)
	}
	return &Request{decode(m), verbs.LID(m.Peer.DLID), s, m}, nil
}

// Reply answers the request.
func (r *Request) Reply(status Status, data []byte) error {
	d := r.Datagram
	d.Data = data
	m, err := d.encode()
	if err == nil {
		m.SetTID(r.message.MAD().TID())
		m.Answer(wire.Status(status))
		err = r.server.agent.Send(inner.Single(m, r.message.Peer))
	}
	return failed("reply to a MAD", err)
}
