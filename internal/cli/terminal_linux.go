package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	return err == nil
}

// progress says on a terminal what is taking long, and for how long, until done is called.
func progress(what string) (done func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	var shown sync.WaitGroup
	stop := make(chan struct{})
	shown.Go(func() {
		tick := time.NewTicker(500 * time.Millisecond)
		defer tick.Stop()
		start := time.Now()
		printed := false
		for {
			select {
			case <-stop:
				if printed {
					fmt.Fprint(os.Stderr, clearLine)
				}
				return
			case <-tick.C:
				fmt.Fprintf(os.Stderr, "%sverbena: %s (%.1f s)", clearLine, what, time.Since(start).Seconds())
				printed = true
			}
		}
	})
	return func() {
		close(stop)
		shown.Wait()
	}
}
