package mem

import "io"

// bounceSize is large enough to hide the cost of a system call, and small enough to stay in the
// cache between the read and the write that it serves.
const bounceSize = 256 << 10

// Copier copies between views. The zero value is ready.
type Copier struct {
	bounce []byte // for bytes that come from another process
}

// Copy copies src to the start of dst, and says which side failed.
func (c *Copier) Copy(dst, src View) (srcErr, dstErr error) {
	if src.size > dst.size {
		return nil, io.ErrShortBuffer
	}
	for src.size > 0 {
		chunk, err := c.nextChunk(&src)
		if err != nil {
			src.list.readErr = err
			return err, nil
		}
		if err := dst.Write(chunk); err != nil {
			return nil, err
		}
		src.advance(len(chunk))
		dst.advance(len(chunk))
	}
	return nil, nil
}

// nextChunk returns some bytes from the start of src: in place if they are in this process, and
// otherwise in the bounce buffer.
func (c *Copier) nextChunk(src *View) ([]byte, error) {
	s := src.head()
	if buffer, isLocal := s.Space.(*Buffer); isLocal {
		return buffer.at(s.Addr, s.Len)
	}
	if c.bounce == nil {
		c.bounce = make([]byte, bounceSize)
	}
	chunk := c.bounce[:min(src.size, bounceSize)]
	return chunk, src.Read(chunk)
}
