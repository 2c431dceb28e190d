package service

// This file has the requests about partitions and IPoIB.

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Interface is a line of `verbena ipoib list`.
type Interface struct {
	Place     string         `json:"place"`
	Name      string         `json:"name"`
	PKey      ib.PKey        `json:"pkey"`
	Mode      string         `json:"mode"`
	Carrier   bool           `json:"carrier"`
	Addresses []netip.Prefix `json:"addresses"`
}

func (s *Server) listInterfaces(place string) (all []Interface, err error) {
	interfaces, err := s.Cluster.Interfaces(place)
	for _, i := range interfaces {
		all = append(all, Interface{i.Port.String(), i.Name, i.PKey(), i.Mode(), i.Carrier(), append([]netip.Prefix{}, i.Link.Addresses()...)})
	}
	return all, err
}

// parent returns the own interface of the one port at a place.
func (s *Server) parent(place string) (*ipoib.Interface, error) {
	interfaces, err := s.Cluster.Interfaces(place)
	if interfaces = slices.DeleteFunc(interfaces, (*ipoib.Interface).IsChild); err != nil {
		return nil, err
	} else if len(interfaces) != 1 {
		return nil, fmt.Errorf("%s has %d ports; say which, as in %v", place, len(interfaces), interfaces[0].Port)
	}
	return interfaces[0], nil
}

func (s *Server) changeInterface(request Request) error {
	parent, err := s.parent(request.Place)
	switch {
	case err != nil:
	case request.Op == AddInterface:
		_, err = parent.AddChild(request.Interface)
	default:
		err = parent.RemoveChild(request.Interface.PKey)
	}
	return err
}
