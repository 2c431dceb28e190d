package verbs

import (
	"bytes"
	"encoding/binary"

	"github.com/verbena-ib/verbena/internal/ib"
)

// These are the lengths of the binary encodings. Private data arrives padded with zeros, so cut
// it to one of them before decoding it.
const (
	EndpointSize = 32
	RemoteSize   = 16
)

// An encoding starts with a tag, which names its type and the version of its format.
const (
	endpointTag = "VBE1"
	remoteTag   = "VBR1"
)

// maxQPN is the highest number of 24 bits.
const maxQPN QPN = 1<<24 - 1

// AppendBinary appends the endpoint's encoding to b. It fails, and appends nothing, if QP or PSN
// has more than 24 bits, or if MTU is neither 0 nor a valid MTU.
//
// The encoding has [EndpointSize] bytes, is the same on every machine, and will not change.
// Numbers are big-endian.
//
//	Offset  Size  Field
//	0       4     the ASCII tag "VBE1"
//	4       2     LID
//	6       2     MTU, in bytes
//	8       4     QP
//	12      4     PSN
//	16      16    GID
func (e Endpoint) AppendBinary(b []byte) ([]byte, error) {
	if err := e.check(); err != nil {
		return b, failed("encode an Endpoint", err)
	}
	b = append(b, endpointTag...)
	b = binary.BigEndian.AppendUint16(b, uint16(e.LID))
	b = binary.BigEndian.AppendUint16(b, uint16(e.MTU))
	b = binary.BigEndian.AppendUint32(b, uint32(e.QP))
	b = binary.BigEndian.AppendUint32(b, uint32(e.PSN))
	return append(b, e.GID[:]...), nil
}

// MarshalBinary returns the encoding that [Endpoint.AppendBinary] describes.
func (e Endpoint) MarshalBinary() ([]byte, error) { return e.AppendBinary(nil) }

// UnmarshalBinary decodes exactly one encoded endpoint. For any other data it fails with EINVAL,
// and leaves e as it was.
func (e *Endpoint) UnmarshalBinary(data []byte) error {
	const op = "decode an Endpoint"
	if err := checkEncoding(data, endpointTag, EndpointSize); err != nil {
		return failed(op, err)
	}
	decoded := Endpoint{
		LID: LID(binary.BigEndian.Uint16(data[4:])),
		MTU: MTU(binary.BigEndian.Uint16(data[6:])),
		QP:  QPN(binary.BigEndian.Uint32(data[8:])),
		PSN: PSN(binary.BigEndian.Uint32(data[12:])),
		GID: GID(data[16:]),
	}
	if err := decoded.check(); err != nil {
		return failed(op, err)
	}
	*e = decoded
	return nil
}

func (e *Endpoint) check() error {
	_, validMTU := e.MTU.code()
	switch {
	case e.QP > maxQPN:
		return invalid("the QP number %v has more than 24 bits", e.QP)
	case e.PSN > PSN(ib.MaxPSN):
		return invalid("the PSN %#x has more than 24 bits", e.PSN)
	case e.MTU != 0 && !validMTU:
		return invalidMTU(e.MTU)
	}
	return nil
}

// AppendBinary appends the location's encoding to b. It never fails.
//
// The encoding has [RemoteSize] bytes, is the same on every machine, and will not change.
// Numbers are big-endian.
//
//	Offset  Size  Field
//	0       4     the ASCII tag "VBR1"
//	4       4     Key
//	8       8     Addr
func (r Remote) AppendBinary(b []byte) ([]byte, error) {
	b = append(b, remoteTag...)
	b = binary.BigEndian.AppendUint32(b, uint32(r.Key))
	return binary.BigEndian.AppendUint64(b, r.Addr), nil
}

// MarshalBinary returns the encoding that [Remote.AppendBinary] describes. It never fails.
func (r Remote) MarshalBinary() ([]byte, error) { return r.AppendBinary(nil) }

// UnmarshalBinary decodes exactly one encoded location. For any other data it fails with EINVAL,
// and leaves r as it was.
func (r *Remote) UnmarshalBinary(data []byte) error {
	if err := checkEncoding(data, remoteTag, RemoteSize); err != nil {
		return failed("decode a Remote", err)
	}
	r.Key = RKey(binary.BigEndian.Uint32(data[4:]))
	r.Addr = binary.BigEndian.Uint64(data[8:])
	return nil
}

// checkEncoding looks at the tag first, so that data of another kind is not called short or long.
func checkEncoding(data []byte, tag string, size int) error {
	if len(data) >= len(tag) && !bytes.HasPrefix(data, []byte(tag)) {
		return invalid("the data starts with %q, and the encoding with %q", data[:len(tag)], tag)
	}
	if len(data) != size {
		return invalid("the data has %d bytes, and the encoding has exactly %d", len(data), size)
	}
	return nil
}
