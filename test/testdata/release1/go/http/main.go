// Http runs net/http's server and client over RDMA, on an embedded fabric.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
)

func run() error {
	fabric, err := verbena.Start(verbena.Config{})
	if err != nil {
		return err
	}
	defer fabric.Close()

	listener, err := cm.ListenStream(fabric.Host("node2"), ":80")
	if err != nil {
		return err
	}
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // it ends with the fabric
			fmt.Fprintf(w, "hello %s, over RDMA\n", r.RemoteAddr)
		}))
	}()

	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return cm.DialStream(ctx, fabric.Host("node1"), address)
	}}}
	response, err := client.Get("http://node2/")
	if err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return errors.Join(err, response.Body.Close())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
