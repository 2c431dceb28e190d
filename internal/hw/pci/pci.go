// Package pci describes an adapter as its host sees it: as a function on a PCI Express link. No data
// crosses that link. It is there for the programs that look for an adapter's make, driver and place.
//
// Everything here is a plain value, and needs no lock.
package pci

import (
	"cmp"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Domain is the PCI domain of every adapter. Machines do not use it, so no address is taken already.
const Domain = "001b"

// Class is the class code of an InfiniBand controller.
const Class = 0x020700

// ID is a vendor's or a device's.
type ID uint16

// NUMANode is the number of a NUMA node, or NoNode.
type NUMANode int

// NoNode is what Linux reports on a machine whose firmware tells no locality.
const NoNode NUMANode = -1

// Settings are what a fabric's description may say of an adapter's function. A zero field has its default.
type Settings struct {
	Vendor    ID
	Driver    string
	NUMANode  NUMANode
	LocalCPUs CPUList // by default, those of the NUMA node
	Link      Link
}

// Function is an adapter's PCI function. Each is alone on a root bus, so that it can have a place of its own.
type Function struct {
	Settings // with the defaults filled in, but for LocalCPUs
	Given    Settings
	Bus      uint8
	Device   ID
}

// NewFunction returns the function of the adapter in a host's slot, from 0, whose fastest port has a rate.
func NewFunction(slot int, model ib.Model, fastest ib.Rate, given Settings) Function {
	f := Function{Settings: given, Given: given, Bus: uint8(slot + 1), Device: ID(model.Device)}
	f.Vendor = cmp.Or(f.Vendor, vendorOf(model))
	f.Driver = cmp.Or(f.Driver, f.usualDriver())
	usual := linkFor(fastest)
	f.Link.Generation = cmp.Or(f.Link.Generation, usual.Generation)
	f.Link.Lanes = cmp.Or(f.Link.Lanes, usual.Lanes)
	return f
}

// BusName returns the domain and the bus, as in 001b:01.
func (f *Function) BusName() string { return fmt.Sprintf("%s:%02x", Domain, f.Bus) }

// Address returns the function's address, as in 001b:01:00.0.
func (f *Function) Address() string { return f.BusName() + ":00.0" }

// Mellanox is the vendor of most real adapters.
const Mellanox ID = 0x15b3

// vendorOf returns the PCI vendor id of the maker that has a model's OUI. If that is not known, it returns
// the end of the OUI, which for Verbena's own is an id that no vendor has.
func vendorOf(model ib.Model) ID {
	const qlogic = 0x1077
	switch model.Vendor {
	case 0x0002c9, 0x0005ad, 0x00066a, 0x0008f1: // Mellanox, and Topspin, SilverStorm and Voltaire with its chips
		return Mellanox
	case 0x001175:
		return qlogic
	default:
		return ID(model.Vendor)
	}
}

// usualDriver returns the name of the driver that Linux binds to the function.
func (f *Function) usualDriver() string {
	const connectIB, lastMLX5 = 0x1011, 0x10ff
	const firstBlueField, lastBlueField = 0xa2d2, 0xa2ff
	switch {
	case f.Vendor != Mellanox:
		return "verbena"
	case f.Device >= connectIB && f.Device <= lastMLX5, f.Device >= firstBlueField && f.Device <= lastBlueField:
		return "mlx5_core"
	default:
		return "mlx4_core"
	}
}
