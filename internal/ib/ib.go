// Package ib holds InfiniBand's value types. Numeric values are those of the
// InfiniBand Architecture Specification, volume 1.
package ib

import (
	"fmt"
	"strings"
)

// flagNames spells a set of flags as C does, given the bits' names in order.
func flagNames[T ~uint32](set T, prefix, names string) string {
	var parts []string
	for i, name := range strings.Fields(names) {
		if set&(1<<i) != 0 {
			parts, set = append(parts, prefix+name), set&^(1<<i)
		}
	}
	if set != 0 || parts == nil {
		parts = append(parts, fmt.Sprintf("%#x", uint32(set)))
	}
	return strings.Join(parts, "|")
}
