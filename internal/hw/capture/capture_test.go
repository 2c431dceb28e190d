package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

const (
	frameSize      = 1000
	erfLossCounter = 12 // its offset in a record
)

// testCapture is a capture with room for about 100 frames in memory and 2,000 on disk.
type testCapture struct {
	*Capture
	net  fabric.Network
	sent int
}

func newTestCapture(output *Output) *testCapture {
	small := limits{memory: 100 * frameSize, spool: 2000 * frameSize}
	c := &testCapture{Capture: newWithLimits(small, output, nil)}
	c.net.AddTap(&c.Tap)
	return c
}

// send gives the capture some numbered frames, and returns how long that took.
func (c *testCapture) send(n int) time.Duration {
	begin := time.Now()
	for range n {
		frame := make([]byte, frameSize)
		binary.BigEndian.PutUint32(frame, uint32(c.sent))
		c.Take(ib.InfiniBand, frame)
		c.sent++
	}
	return time.Since(begin)
}

// check requires each frame to be in the file, or to be counted as lost by the next one that is. It
// returns how many are there.
func (c *testCapture) check(t *testing.T, file []byte) (found int) {
	t.Helper()
	reader, err := pcapgo.NewNgReader(bytes.NewReader(file), pcapgo.DefaultNgReaderOptions)
	if err != nil {
		t.Fatal(err)
	}
	for next := 0; next < c.sent; next++ {
		record, _, err := reader.ReadPacketData()
		if err != nil {
			t.Fatalf("at frame %d of %d: %v", next, c.sent, err)
		}
		next += int(binary.BigEndian.Uint16(record[erfLossCounter:]))
		if got := int(binary.BigEndian.Uint32(record[erfHeaderSize:])); got != next {
			t.Fatalf("frame %d is where %d should be", got, next)
		}
		found++
	}
	return found
}

// readAll reads in the background, with a pause before each page.
func readAll(r io.Reader, pause time.Duration) <-chan []byte {
	result := make(chan []byte, 1)
	go func() {
		var all bytes.Buffer
		var err error
		for err == nil {
			time.Sleep(pause)
			_, err = io.CopyN(&all, r, pieceSize)
		}
		result <- all.Bytes()
	}()
	return result
}

func TestARegularFileLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "file")
		output, err := Create(path)
		if err != nil {
			t.Fatal(err)
		}
		c := newTestCapture(output)
		c.send(5000)
		if err := c.Close(nil); err != nil {
			t.Fatal(err)
		}
		file, _ := os.ReadFile(path)
		if found := c.check(t, file); found != 5000 {
			t.Errorf("the file has %d frames", found)
		}
	})
}

func TestASlowReaderLosesNothingAndDelaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		c := newTestCapture(NewOutput("the pipe", writer))
		file := readAll(reader, stallTime/2)
		if took := c.send(1500); took >= diskTimeout {
			t.Errorf("the fabric waited %v", took)
		}
		if err := c.Close(nil); err != nil {
			t.Fatal(err)
		}
		if found := c.check(t, <-file); found != 1500 {
			t.Errorf("the reader got %d frames", found)
		}
	})
}

func TestAStalledReaderLosesPacketsWithACause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		c := newTestCapture(NewOutput("the pipe", writer))
		if took := c.send(5000); took >= diskTimeout {
			t.Errorf("the fabric waited %v", took)
		}
		time.Sleep(3 * time.Second)
		causes := c.net.Causes.Entries()
		waits := c.net.Causes.Waits()
		if len(causes) != 1 || !strings.Contains(causes[0].Text, "its reader is too far behind") {
			t.Fatalf("the causes are %v", causes)
		}
		if len(waits) != 1 || waits[0].At(time.Now()) != "a capture has waited 3 s for its reader to read the pipe" {
			t.Errorf("the waits are %v", waits)
		}
		file := readAll(reader, 0)
		time.Sleep(time.Second)
		c.send(10)
		if err := c.Close(nil); !errors.Is(err, ErrIncomplete) {
			t.Errorf("closing gave %v", err)
		}
		if found := c.check(t, <-file); found+causes[0].Count != c.sent {
			t.Errorf("of %d frames, %d came and %d were said to be lost", c.sent, found, causes[0].Count)
		}
	})
}

func TestTheEndDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var took []time.Duration
		for _, stalledBefore := range []time.Duration{0, time.Minute} {
			reader, writer := io.Pipe()
			c := newTestCapture(NewOutput("the pipe", writer))
			time.Sleep(stalledBefore)
			begin := time.Now()
			if err := c.Close(nil); !errors.Is(err, ErrIncomplete) {
				t.Errorf("closing gave %v", err)
			}
			took = append(took, time.Since(begin).Round(time.Second))
			reader.Close()
			c.Finish()
		}
		if want := []time.Duration{stallTime, graceTime}; !slices.Equal(took, want) {
			t.Errorf("closing took %v, want %v", took, want)
		}
	})
}

func TestAHungFileHoldsTheFabricUpOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		c := newTestCapture(&Output{name: "the file", regular: true, writer: writer})
		if took := c.send(5000); took > diskTimeout {
			t.Errorf("the fabric waited %v", took)
		}
		if causes := c.net.Causes.Entries(); len(causes) != 1 || !strings.Contains(causes[0].Text, "taken nothing") {
			t.Errorf("the causes are %v", causes)
		}
		reader.Close()
		c.Finish()
	})
}

func TestWithoutATemporaryDirectoryTheReaderIsFedFromMemory(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		c := newTestCapture(NewOutput("the pipe", writer))
		c.send(50)
		file := readAll(reader, time.Second)
		if err := c.Close(nil); err != nil {
			t.Fatal(err)
		}
		c.check(t, <-file)
	})
}
