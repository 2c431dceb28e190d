//go:build linux

package probe

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// Builtin is the probe for a machine without libibverbs, or for a build of Verbena without the
// probe in C. It issues the commands that libibverbs and its rxe provider would, and prints a line
// for each of the [Steps]. It frees nothing, so it is meant for a process of its own.
func Builtin(w io.Writer) error {
	paths, _ := filepath.Glob("/dev/infiniband/uverbs*") // the pattern is valid
	if len(paths) < 2 {
		return fmt.Errorf("/dev/infiniband lists %d of the 2 adapters", len(paths))
	}
	fmt.Fprintf(w, "%s and %s, without libibverbs\n", paths[0], paths[1])

	var a, b endpoint
	if err := errors.Join(a.open(paths[0]), b.open(paths[1])); err != nil {
		return err
	}
	fmt.Fprintln(w, "both adapters")

	if err := errors.Join(a.createQP(), b.createQP()); err != nil {
		return err
	}
	if err := errors.Join(a.connect(&b), b.connect(&a)); err != nil {
		return err
	}
	fmt.Fprintf(w, "RC, from LID %d to LID %d\n", a.lid, b.lid)

	_, _ = rand.Read(a.buffer) // it never fails
	if err := a.write(&b); err != nil {
		return err
	}
	if !bytes.Equal(a.buffer, b.buffer) {
		return fmt.Errorf("%d bytes have not arrived as they were sent", bufferSize)
	}
	fmt.Fprintln(w, "a write of 64 KiB")
	return nil
}
