package backend

import "fmt"

// number is a public type that has a name for each of its values.
type number interface {
	~uint8 | ~uint16 | ~uint32 | ~int
	fmt.Stringer
}

// FormatNumber implements fmt.Formatter for such a type. The verbs %v, %s and %q print its name, and
// all others its number. Without it, %x would print the letters of the name in hexadecimal.
func FormatNumber[T number](f fmt.State, verb rune, n T) {
	format := fmt.FormatString(f, verb)
	if verb == 's' || verb == 'q' || verb == 'v' && !f.Flag('#') {
		fmt.Fprintf(f, format, n.String())
	} else {
		fmt.Fprintf(f, format, uint64(n))
	}
}
