// Command interfaces prints what Go's net package finds. It makes its own system calls, and has
// room for only a page of a dump at a time.
package main

import (
	"fmt"
	"log"
	"net"
)

func main() {
	all, err := net.Interfaces()
	if err != nil {
		log.Fatal(err)
	}
	for _, i := range all {
		addresses, err := i.Addrs()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(i.Name, i.Flags, i.HardwareAddr, addresses)
	}
}
