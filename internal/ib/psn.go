package ib

// PSN is a 24-bit packet sequence number, which wraps.
type PSN uint32

// MaxPSN is the highest PSN, and so the mask of all of them.
const MaxPSN PSN = 1<<24 - 1

// Add returns the PSN n packets later, or earlier if n is negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & MaxPSN }

// Sub returns how far p is ahead of q, by the shorter way round.
func (p PSN) Sub(q PSN) int { return int(int32((p-q)<<8) >> 8) }

// Since returns how many packets after q comes p, which must not be behind it.
func (p PSN) Since(q PSN) int { return int((p - q) & MaxPSN) }
