package fabrictest

import "fmt"

// Torus describes a torus of switches sX-Y, each with the host hX-Y on port 1. Ports 2 and 3 lead to
// the next and the previous X, and ports 4 and 5 likewise along Y. One of height 1 is a ring.
func Torus(width, height int) string {
	var hosts, switches, cables string
	for x := range width {
		for y := range height {
			hosts += fmt.Sprintf("  - {name: h%d-%d, adapters: [{name: x}]}\n", x, y)
			switches += fmt.Sprintf("  - {name: s%d-%d, ports: 8, guid: %#x}\n", x, y, TorusGUID(x, y))
			cables += fmt.Sprintf("  - [h%d-%d/x, s%[1]d-%[2]d/1]\n", x, y)
			cables += fmt.Sprintf("  - [s%d-%d/2, s%d-%[2]d/3]\n", x, y, (x+1)%width)
			if height > 1 {
				cables += fmt.Sprintf("  - [s%d-%d/4, s%[1]d-%[3]d/5]\n", x, y, (y+1)%height)
			}
		}
	}
	return "hosts:\n" + hosts + "switches:\n" + switches + "cables:\n" + cables
}

// TorusGUID returns the GUID of a switch of a Torus.
func TorusGUID(x, y int) uint64 { return uint64(0x100000 + x<<8 + y) }
