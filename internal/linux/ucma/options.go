//go:build linux

package ucma

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

func (r *request) setOption(in *abi.CMOptionArgs) error {
	const op, levelID, levelIB, optionPaths = "set an option", 0, 1, 1
	if in.Len > maxCommand {
		return cause.Refuse(op, unix.EINVAL, "no option has %d bytes", in.Len)
	}
	value := make([]byte, in.Len)
	if err := r.In(value, in.Value); err != nil {
		return err
	}
	return r.withContext(in.ID, func(e *context) error {
		sizes := []int{1, 4, 4, 1}
		switch {
		case in.Level == levelIB && in.Name == optionPaths:
			return e.setPaths(value)
		case in.Level != levelID || int(in.Name) >= len(sizes):
			return cause.Refuse(op, unix.ENOSYS, "there is no option %d at level %d", in.Name, in.Level)
		case len(value) != sizes[in.Name]:
			return cause.Refuse(op, unix.EINVAL, "option %d has %d bytes, not %d", in.Name, sizes[in.Name], len(value))
		}
		o, set := e.Options, slices.Max(value) != 0
		switch in.Name {
		case 0:
			o.TOS = value[0]
		case 1:
			o.ReuseAddr = set
		case 2:
			o.FamilyOnly = &set
		default:
			o.AckTimeout = new(ib.AckTimeout(value[0]))
		}
		return e.SetOptions(o)
	})
}

// setPaths takes the primary path and, unlike Linux, also an alternate one.
func (e *context) setPaths(value []byte) error {
	var primary, alternate []wire.PathRecord
	size := binary.Size(abi.PathRecData{})
	for b := range slices.Chunk(value, size) {
		data := abi.Decode[abi.PathRecData](b)
		if path := wire.Unpack[wire.PathRecord](data.Record[:]); data.Flags == abi.PathPrimary {
			primary = append(primary, path)
		} else if data.Flags&abi.PathAlternate != 0 {
			alternate = append(alternate, path)
		}
	}
	if len(value)%size != 0 || primary == nil {
		return cause.Refuse("set a path", unix.EINVAL, "there is no primary path for both ways")
	}
	return e.SetPaths(append(primary[:1], alternate[:min(1, len(alternate))]...))
}
