package ib

import (
	"net/netip"
	"testing"
	"time"
)

func TestEveryGUIDSpelling(t *testing.T) {
	const want GUID = 0x0002c90300a1b2c3
	for _, s := range []string{
		"0x0002c90300a1b2c3", "0X0002C90300A1B2C3", "0002c90300a1b2c3", "2c90300a1b2c3",
		"0x2c90300a1b2c3", "0002:c903:00a1:b2c3", "2:c903:a1:b2c3",
		"00:02:c9:03:00:a1:b2:c3", "00-02-C9-03-00-A1-B2-C3",
	} {
		if got, err := ParseGUID(s); got != want || err != nil {
			t.Errorf("ParseGUID(%q) = %v, %v; want %v", s, got, err, want)
		}
	}
	for _, s := range []string{
		"", "0x", "1:2:3", "10000:0:0:0", "0x10002c90300a1b2c3", "guid", "1::2:3", "+1",
	} {
		if got, err := ParseGUID(s); err == nil {
			t.Errorf("ParseGUID(%q) = %v; want an error", s, got)
		}
	}
}

func FuzzParseGUID(f *testing.F) {
	f.Add("0002:c903:00a1:b2c3")
	f.Fuzz(func(t *testing.T, s string) {
		g, err := ParseGUID(s)
		if err != nil {
			return
		}
		for _, spelling := range []string{g.String(), g.Colons()} {
			if again, err := ParseGUID(spelling); again != g || err != nil {
				t.Errorf("%q came back as %v, %v", spelling, again, err)
			}
		}
	})
}

func TestRates(t *testing.T) {
	for s, want := range map[string]Rate{
		"4xEDR": {4, EDR}, "4X edr": {4, EDR}, "HDR": {4, HDR}, "2xNDR": {2, NDR},
		"12xFDR10": {12, FDR10}, "100": {4, EDR}, "56 Gb/s": {4, FDR}, "40G": {4, QDR},
	} {
		if got, err := ParseRate(s); got != want || err != nil {
			t.Errorf("ParseRate(%q) = %v, %v; want %v", s, got, err, want)
		}
	}
	for _, s := range []string{"", "3xEDR", "4xZDR", "99", "100 GHz"} {
		if got, err := ParseRate(s); err == nil {
			t.Errorf("ParseRate(%q) = %v; want an error", s, got)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	f.Add("4xEDR")
	f.Add("100 Gb/s")
	f.Fuzz(func(t *testing.T, s string) {
		r, err := ParseRate(s)
		if err != nil {
			return
		}
		if again, err := ParseRate(r.String()); again != r || err != nil {
			t.Errorf("%v came back as %v, %v", r, again, err)
		}
	})
}

func TestPSNsWrap(t *testing.T) {
	if got := MaxPSN.Add(3); got != 2 {
		t.Errorf("MaxPSN+3 = %d, want 2", got)
	}
	if ahead, behind := PSN(2).Sub(MaxPSN), MaxPSN.Sub(2); ahead != 3 || behind != -3 {
		t.Errorf("distances across the wrap are %d and %d, want 3 and -3", ahead, behind)
	}
}

func TestMembership(t *testing.T) {
	for _, c := range []struct {
		a, b PKey
		want bool
	}{
		{a: 0x8001, b: 0x8001, want: true},
		{a: 0x8001, b: 0x0001, want: true},
		{a: 0x0001, b: 0x0001, want: false},
		{a: 0x8001, b: 0x8002, want: false},
		{a: 0x8000, b: 0x8000, want: false},
	} {
		if got := c.a.Admits(c.b); got != c.want {
			t.Errorf("%v admits %v: %t, want %t", c.a, c.b, got, c.want)
		}
	}
}

func TestParsePKey(t *testing.T) {
	for s, want := range map[string]PKey{"0x8001": 0x8001, "0X7FFF": 0x7fff, "16": 0x10} {
		if got, err := ParsePKey(s); got != want || err != nil {
			t.Errorf("ParsePKey(%q) = %v, %v; want %v", s, got, err, want)
		}
	}
	for _, s := range []string{"", "0", "0x8000", "0x10000", "010", "ffff"} {
		if got, err := ParsePKey(s); err == nil {
			t.Errorf("ParsePKey(%q) = %v; want an error", s, got)
		}
	}
}

func TestIPoIBMulticastGIDs(t *testing.T) {
	for ip, want := range map[string]string{
		"224.0.0.2":         "ff12:401b:8001::2",
		"239.1.2.3":         "ff12:401b:8001::f01:203",
		"ff02::1:ff00:1234": "ff12:601b:8001::1:ff00:1234",
	} {
		if got := GroupGID(netip.MustParseAddr(ip), 1); got != netip.MustParseAddr(want).As16() {
			t.Errorf("%s maps to %v, want %s", ip, got, want)
		}
	}
}

func TestRateCodes(t *testing.T) {
	for gbps, want := range map[float64]RateCode{2.5: 2, 40: 7, 56: 12, 100: 16, 105: 16, 400: 21} {
		if got := RateCodeOf(gbps); got != want {
			t.Errorf("%v Gb/s has the code %d, want %d", gbps, got, want)
		}
	}
}

func TestRNRWaits(t *testing.T) {
	for code, µs := range map[RNRTimer]int{
		0: 655360, 1: 10, 2: 20, 3: 30, 5: 60, 12: 640, 13: 960, 31: 491520,
	} {
		if got, want := code.Duration(), time.Duration(µs)*time.Microsecond; got != want {
			t.Errorf("code %d waits %v, want %v", code, got, want)
		}
	}
}
