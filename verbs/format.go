package verbs

// This file has the types whose values print by name with %v, and as numbers with %d or %x.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/backend"
)

// Format implements fmt.Formatter, so that %x prints the number.
func (op Op) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, op) }

// Format implements fmt.Formatter, so that %x prints the number.
func (t EventType) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, t) }

// Format implements fmt.Formatter, so that %x prints the number.
func (m Migration) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, m) }

// Format implements fmt.Formatter, so that %x prints the number.
func (a Access) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, a) }

// Format implements fmt.Formatter, so that %x prints the number.
func (m AttrMask) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, m) }
