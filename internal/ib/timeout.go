package ib

import "time"

// Timeout is a time of 4.096 µs, doubled up to 31 times.
type Timeout uint8

// Duration decodes the time.
func (t Timeout) Duration() time.Duration { return 4096 * time.Nanosecond << (t & 31) }

// AckTimeout is the five-bit encoding of how long a requester waits for an ACK.
type AckTimeout uint8

// Duration decodes the timeout. Zero means for ever.
func (t AckTimeout) Duration() time.Duration {
	if t == 0 {
		return 0
	}
	return 4096 * time.Nanosecond << t
}

// RNRTimer is the five-bit encoding of a receiver-not-ready wait.
type RNRTimer uint8

// MaxRNRTimer is the highest encoding.
const MaxRNRTimer RNRTimer = 31

// Duration decodes the wait (IBA table 45): 10 µs, then 20, 30, 40, 60, 80 and
// so on, doubling every second step. Zero stands for the step after 31.
func (t RNRTimer) Duration() time.Duration {
	const unit = 10 * time.Microsecond
	switch t {
	case 0:
		t = MaxRNRTimer + 1
	case 1:
		return unit
	}
	return time.Duration(2+t%2) * unit << (t/2 - 1)
}
