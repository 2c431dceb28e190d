package mad

// This file has the types whose values print by name with %v, and as numbers with %d or %x.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/backend"
)

// Format implements fmt.Formatter, so that %x prints the number.
func (c Class) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, c) }

// Format implements fmt.Formatter, so that %x prints the number.
func (m Method) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, m) }

// Format implements fmt.Formatter, so that %x prints the number.
func (t NodeType) Format(f fmt.State, verb rune) { backend.FormatNumber(f, verb, t) }
