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

// These are the levels and names of rdma_set_option.
const (
	levelID          = 0 // RDMA_OPTION_ID
	optionTOS        = 0
	optionReuseAddr  = 1
	optionAFOnly     = 2
	optionAckTimeout = 3

	levelIB    = 1 // RDMA_OPTION_IB
	optionPath = 1
)

const opSetOption = "set an option"

func (r *request) setOption(in *abi.CMOptionArgs) error {
	if in.Len > maxCommand {
		return cause.Refuse(opSetOption, unix.EINVAL, "no option has %d bytes", in.Len)
	}
	value := make([]byte, in.Len)
	if err := r.CopyIn(value, in.Value); err != nil {
		return err
	}
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	switch {
	case in.Level == levelID && in.Name <= optionAckTimeout:
		return ctx.setIDOption(in.Name, value)
	case in.Level == levelIB && in.Name == optionPath:
		return ctx.setPaths(value)
	}
	return cause.Refuse(opSetOption, unix.ENOSYS, "there is no option %d at level %d", in.Name, in.Level)
}

// setIDOption sets an option of levelID. The two that are true or false take an int, and the
// others a byte.
func (ctx *context) setIDOption(name uint32, value []byte) error {
	const intSize = 4
	size := 1
	if name == optionReuseAddr || name == optionAFOnly {
		size = intSize
	}
	if len(value) != size {
		return cause.Refuse(opSetOption, unix.EINVAL, "option %d has %d bytes, not %d", name, size, len(value))
	}
	options := ctx.Options
	switch name {
	case optionTOS:
		options.TOS = value[0]
	case optionReuseAddr:
		options.ReuseAddr = abi.Decode[int32](value) != 0
	case optionAFOnly:
		options.FamilyOnly = new(abi.Decode[int32](value) != 0)
	case optionAckTimeout:
		options.AckTimeout = new(ib.AckTimeout(value[0]))
	}
	return ctx.SetOptions(options)
}

// setPaths takes the first primary path of a list and, unlike Linux, the first alternate one too.
func (ctx *context) setPaths(value []byte) error {
	var primaries, alternates []wire.PathRecord
	size := binary.Size(abi.PathRecData{})
	for b := range slices.Chunk(value, size) {
		data := abi.Decode[abi.PathRecData](b)
		path := wire.Unpack[wire.PathRecord](data.Record[:])
		switch {
		case data.Flags == abi.PathPrimary:
			primaries = append(primaries, path)
		case data.Flags&abi.PathAlternate != 0:
			alternates = append(alternates, path)
		}
	}
	if len(value)%size != 0 || len(primaries) == 0 {
		return cause.Refuse("set a path", unix.EINVAL, "there is no primary path for both ways")
	}
	paths := []wire.PathRecord{primaries[0]}
	if len(alternates) > 0 {
		paths = append(paths, alternates[0])
	}
	return ctx.SetPaths(paths)
}
