package fault

import (
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

func TestParseTheFaultsOfAWholeLink(t *testing.T) {
	for text, want := range map[string]fabric.Impairment{
		"width=1X,speed=fdr": {Width: 1, Speed: ib.FDR.Only()},
		"ber=1e-12":          {BitErrorRate: 1e-12},
		"flap=30s/5s":        {Flap: fabric.Flap{Up: 30 * time.Second, Down: 5 * time.Second}},
		"flap=30s":           {Flap: fabric.Flap{Up: 30 * time.Second, Down: time.Second}},
		"flap=0.5s":          {Flap: fabric.Flap{Up: time.Second / 2, Down: time.Second / 2}},
	} {
		f, err := Parse(settings("do=link impair,place=a," + text))
		if err != nil || f.Impairment != want {
			t.Errorf("%s gives %+v, %v", text, f.Impairment, err)
		}
	}
}

func TestParseACounter(t *testing.T) {
	for text, want := range map[string]uint64{
		"counter=symbolerrorcounter,value=70000": 70000,
		"counter=symbol_error,value=max":         math.MaxUint64,
	} {
		f, err := Parse(settings("do=counter set,place=a," + text))
		if err != nil || f.Counter != (Counter{Performance: ib.SymbolErrors}) || f.Value != want {
			t.Errorf("%s gives %+v, %v", text, f, err)
		}
	}
}

func TestBadValuesOfCablesAndCounters(t *testing.T) {
	for text, want := range map[string]string{
		"link impair,width=3x":                         "1x, 2x, 4x, 8x or 12x",
		"link impair,speed=fast":                       "EDR, FDR",
		"link impair,ber=0.5":                          "at most 1e-3",
		"link impair,ber=NaN":                          "at most 1e-3",
		"link impair,flap=1ms":                         "at least 100ms",
		"link impair,flap=1s/":                         "30s/5s",
		"counter set,counter=link_downed":              "needs a counter and a value",
		"counter set,counter=x,value=1":                `no counter "x"`,
		"counter set,counter=link_downed,value=-1":     "a number from 0 to",
		"counter set,counter=link_downed,value=1,nth=": "nth does not go with counter set",
	} {
		if _, err := Parse(settings("place=a,do=" + text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// What `verbena faults` lists can be given again, and is then listed the same.
func FuzzAnImpairmentIsWrittenAsItIsRead(f *testing.F) {
	f.Add("loss=7%,corrupt=0.07,duplicate=100%,reorder=1e-9,delay=1.5us,rate=1kbit")
	f.Add("width=12,speed=fdr10,ber=1e-3,overrun=1%,flap=100ms/1h")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse(settings(text + ",do=link impair,place=a"))
		if err != nil {
			return
		}
		written := Impairing("a", first.Impairment).Settings
		second, err := Parse(written)
		if again := Impairing("a", second.Impairment).Settings; err != nil || !maps.Equal(again, written) {
			t.Errorf("%q is written as %v, which gives %v, %v", text, written, again, err)
		}
	})
}
