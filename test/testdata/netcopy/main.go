// Netcopy copies its input to another machine over RoCE, in pure Go. Without an address it is the receiver, and
// prints what it gets.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	fabric := must(verbena.Start(verbena.Config{Interfaces: "eth0"}))
	host := fabric.Host(fabric.Hosts()[0])
	var conn io.Closer
	if len(os.Args) > 1 {
		stream := must(cm.DialStream(context.Background(), host, os.Args[1]+":7"))
		must(io.Copy(stream, os.Stdin))
		conn = stream
	} else {
		listener := must(cm.ListenStream(host, ":7"))
		log.Print("listening")
		stream := must(listener.Accept())
		listener.Close()
		must(io.Copy(os.Stdout, stream))
		conn = stream
	}
	if err := errors.Join(conn.Close(), fabric.Close()); err != nil {
		log.Fatal(err)
	}
}
