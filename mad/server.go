package mad

import (
	"cmp"
	"context"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/cause"
	coremad "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
	"github.com/verbena-ib/verbena/verbs"
)

// Service says which requests a server receives.
type Service struct {
	Class   Class
	Version uint8    // the class version; 0 means 1
	OUI     uint32   // the vendor, for the classes from 0x30 to 0x4f
	Methods []Method // none means Get and Set
}

func (s *Service) registration() (coremad.Registration, error) {
	var methods []wire.Method
	for _, m := range s.Methods {
		if wire.Method(m)&wire.ResponseBit != 0 {
			return coremad.Registration{}, cause.Refuse("", syscall.EINVAL, "method %#x is a response", uint8(m))
		}
		methods = append(methods, wire.Method(m))
	}
	if len(methods) == 0 {
		methods = []wire.Method{wire.MethodGet, wire.MethodSet}
	}
	return coremad.Registration{
		QP:      qpOf(wire.Class(s.Class)),
		Class:   wire.Class(s.Class),
		Version: cmp.Or(s.Version, 1),
		OUI:     s.OUI,
		Methods: coremad.MethodsOf(methods...),
	}, nil
}

// Server receives the requests for one service that arrive at a port.
type Server struct{ agent backend.Agent }

// Listen registers a server on a port of the named adapter. Port 0 means port 1.
func Listen(host *verbs.Host, adapter string, port verbs.PortNum, s Service) (*Server, error) {
	const op = "listen for MADs"
	r, err := s.registration()
	if err != nil {
		return nil, failed(op, err)
	}
	agent, err := backendOf(host).NewAgent(adapter, ib.PortNum(cmp.Or(port, 1)), r)
	if err != nil {
		return nil, failed(op, err)
	}
	return &Server{agent: agent}, nil
}

func (s *Server) isZero() bool { return s == nil || s.agent == nil }

// Close unregisters the server. Calls of Next that are waiting fail with verbs.ErrClosed.
func (s *Server) Close() error {
	if s.isZero() {
		return failed("close", backend.ZeroValue("Server"))
	}
	s.agent.Close()
	return nil
}

// Request is a datagram that a server has received.
type Request struct {
	Datagram
	From verbs.LID // the port that sent it

	server  *Server
	message *coremad.Message
}

// Next waits for a request. The server keeps the last 4,096 that have not been read.
func (s *Server) Next(ctx context.Context) (*Request, error) {
	const op = "wait for a MAD"
	if s.isZero() {
		return nil, failed(op, backend.ZeroValue("Server"))
	}
	m, err := s.agent.Requests().Get(ctx)
	if err != nil {
		return nil, failed(op, err)
	}
	return &Request{Datagram: decode(m), From: verbs.LID(m.Peer.DLID), server: s, message: m}, nil
}

// Reply sends the response to the request, with a status and at most 232 bytes of data. The rest
// of its header is the request's.
func (r *Request) Reply(status Status, data []byte) error {
	const op = "reply to a MAD"
	if r == nil || r.server == nil {
		return failed(op, backend.ZeroValue("Request"))
	}
	response := r.Datagram
	response.Data = data
	m, err := response.encode()
	if err != nil {
		return failed(op, err)
	}
	m.SetTID(r.message.MAD().TID())
	m.Answer(wire.Status(status))
	return failed(op, r.server.agent.Send(coremad.Single(m, r.message.Peer)))
}
