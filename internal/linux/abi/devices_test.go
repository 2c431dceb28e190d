//go:build linux

package abi

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestDeviceNumbersAreDistinctAndEncodeAsDevT(t *testing.T) {
	const ports = 1024
	numbers := []DeviceNumber{CMNumber()}
	for i := range ports {
		numbers = append(numbers, UverbsNumber(i), UmadNumber(i), ISSMNumber(i))
	}
	seen := map[DeviceNumber]bool{}
	for _, n := range numbers {
		if seen[n] {
			t.Errorf("two devices have the number %v", n)
		}
		seen[n] = true
		if got, want := n.Encode(), unix.Mkdev(n.Major, n.Minor); got != want {
			t.Errorf("%v encodes as %#x, want %#x", n, got, want)
		}
	}
}
