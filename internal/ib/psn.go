package ib

// PSN is a 24-bit packet sequence number, which wraps.
type PSN uint32

// MaxPSN is the highest PSN, and so the mask of a PSN's 24 bits.
const MaxPSN PSN = 1<<24 - 1

// Add returns the PSN n packets later, or earlier if n is negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & MaxPSN }

// Sub returns how far p is ahead of q, by the shorter way round: negative if p is behind.
func (p PSN) Sub(q PSN) int { return int(int32((p-q)<<8) >> 8) }

// Since returns how many packets p comes after q. The caller knows that p is not behind q.
func (p PSN) Since(q PSN) int { return int((p - q) & MaxPSN) }
