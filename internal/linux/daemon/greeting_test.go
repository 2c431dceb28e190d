//go:build linux

package daemon

import (
	"bytes"
	"io"
	"testing"

	"golang.org/x/sys/unix"
)

func sameFile(t *testing.T, a, b int) bool {
	t.Helper()
	var statA, statB unix.Stat_t
	check(t, unix.Fstat(a, &statA))
	check(t, unix.Fstat(b, &statB))
	return statA.Dev == statB.Dev && statA.Ino == statB.Ino
}

func TestOnlyACommandsGreetingCarriesTheStandardDescriptors(t *testing.T) {
	isolate(t)
	l := listen(t, "a")
	for want, wantFDs := range map[Purpose]int{Control: 0, Down: 0, Command: 3} {
		conn, err := Open("a", want)
		check(t, err)
		purpose, fds := ReadGreeting(accept(t, l))
		if purpose != want || len(fds) != wantFDs {
			t.Errorf("got %q with %d descriptors, want %q with %d", purpose, len(fds), want, wantFDs)
		}
		for standard, fd := range fds {
			if !sameFile(t, standard, fd) {
				t.Errorf("descriptor %d is another file", standard)
			}
			check(t, unix.Close(fd))
		}
		check(t, conn.Close())
	}
}

// FuzzGreet sends any bytes with any number of descriptors. Greet must take one byte and leave the
// rest, and accept no more descriptors than fit its buffer.
func FuzzGreet(f *testing.F) {
	f.Add([]byte{}, uint8(0))
	f.Add([]byte("c{}"), uint8(0))
	f.Add([]byte("r{}"), uint8(3))
	f.Add([]byte("?"), uint8(200))
	isolate(f)
	l := listen(f, "a")
	f.Fuzz(func(t *testing.T, sent []byte, count uint8) {
		const maxBytes, maxRights = 4096, 253 // what surely fits in the socket, and SCM_MAX_FD
		const maxAccepted = 4                 // three, and the padding of their buffer
		sent = sent[:min(len(sent), maxBytes)]
		client, err := Dial("a")
		check(t, err)
		var wantPurpose Purpose
		var wantRest []byte
		var sentFDs []int
		if len(sent) > 0 {
			wantPurpose = Purpose(sent[0])
			wantRest = sent[1:]
			sentFDs = make([]int, min(count, maxRights)) // each is standard input
			_, _, err = client.WriteMsgUnix(sent, unix.UnixRights(sentFDs...), nil)
			check(t, err)
		}
		check(t, client.Close())

		server := accept(t, l)
		purpose, fds := ReadGreeting(server)
		for _, fd := range fds {
			check(t, unix.Close(fd))
		}
		rest, err := io.ReadAll(server)
		check(t, err)
		if purpose != wantPurpose || !bytes.Equal(rest, wantRest) {
			t.Errorf("%q was read as %q and then %q", sent, purpose, rest)
		}
		if len(fds) != min(len(sentFDs), maxAccepted) {
			t.Errorf("%d of %d descriptors came", len(fds), len(sentFDs))
		}
	})
}
