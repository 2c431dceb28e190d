package pci

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// CPUList is a set of CPUs in Linux's list format, as in 0-3,8.
type CPUList string

// maxCPUs is the most that Linux can be built for.
const maxCPUs = 8192

// ParseCPUList reads a list, and returns it in order and with its ranges joined.
func ParseCPUList(text string) (CPUList, error) {
	set, ok := CPUList(text).set()
	if !ok {
		return "", fmt.Errorf("%q is no list of CPUs below %d, such as 0-3,8", text, maxCPUs)
	}
	var ranges []string
	for cpu := 0; cpu < set.BitLen(); cpu++ {
		if set.Bit(cpu) == 0 {
			continue
		}
		first := cpu
		for set.Bit(cpu+1) == 1 {
			cpu++
		}
		if cpu == first {
			ranges = append(ranges, strconv.Itoa(cpu))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", first, cpu))
		}
	}
	return CPUList(strings.Join(ranges, ",")), nil
}

// set returns a bit for each CPU.
func (l CPUList) set() (set *big.Int, ok bool) {
	set = new(big.Int)
	for part := range strings.SplitSeq(string(l), ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first > last || last >= maxCPUs {
			return set, false
		}
		one := big.NewInt(1)
		bits := new(big.Int).Lsh(one, uint(last-first+1))
		set.Or(set, bits.Lsh(bits.Sub(bits, one), uint(first)))
	}
	return set, true
}

// Mask returns the set in Linux's mask format: hexadecimal, with a comma between groups of 32 bits.
func (l CPUList) Mask() string {
	const digitsInGroup = 8
	set, _ := l.set() // it has been parsed
	mask := set.Text(16)
	for at := len(mask) - digitsInGroup; at > 0; at -= digitsInGroup {
		mask = mask[:at] + "," + mask[at:]
	}
	return mask
}
