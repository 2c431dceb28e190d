package system_test

import (
	"fmt"
	"log"

	"github.com/verbena-ib/verbena/system"
	"github.com/verbena-ib/verbena/verbs"
)

// This lists the ports of the machine's adapters. Without hardware, try it under `verbena run`.
func ExampleHost() {
	host, err := system.Host()
	if err != nil {
		log.Fatal(err)
	}
	adapters, err := host.Adapters()
	if err != nil {
		log.Fatal(err)
	}
	for _, adapter := range adapters {
		if err := printPorts(host, adapter.Name); err != nil {
			log.Fatal(err)
		}
	}
}

// printPorts takes a *verbs.Host, so a test can give it one of an embedded fabric instead.
func printPorts(host *verbs.Host, adapter string) error {
	device, err := host.Open(adapter)
	if err != nil {
		return err
	}
	defer device.Close()
	for i := range device.Limits().Ports {
		num := verbs.PortNum(i + 1)
		port, err := device.Port(num)
		if err != nil {
			return err
		}
		fmt.Printf("%s port %d: %v, LID %d, %g Gb/s\n", adapter, num, port.State, port.LID, port.Gbps)
	}
	return nil
}
