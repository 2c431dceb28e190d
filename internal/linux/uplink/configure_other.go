//go:build !linux

package uplink

import (
	"errors"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

// Configure fails, since it needs Linux.
func Configure(*cluster.Options, []string) (*topology.Fabric, error) {
	return nil, errors.New("adapters on network interfaces need Linux")
}
