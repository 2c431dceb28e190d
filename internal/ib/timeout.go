package ib

import "time"

// timeoutUnit is the time that the exponent 0 stands for.
const timeoutUnit = 4096 * time.Nanosecond

// Timeout is the five-bit exponent by which MADs give a time: 4.096 µs × 2^Timeout.
type Timeout uint8

// Duration decodes the time.
func (t Timeout) Duration() time.Duration { return timeoutUnit << (t & 31) }

// AckTimeout is a QP's Local ACK Timeout: how long a requester waits for an ACK before it retries.
// It is encoded as a Timeout is, except for zero.
type AckTimeout uint8

// Duration decodes the timeout. Zero means for ever.
func (t AckTimeout) Duration() time.Duration {
	if t == 0 {
		return 0
	}
	return timeoutUnit << t
}

// RNRTimer is the five-bit encoding of how long a requester must wait after a receiver-not-ready
// (RNR) NAK. The responder chooses it, as its min_rnr_timer.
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
