package fault

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

func settings(text string) Settings {
	s := Settings{}
	for pair := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(pair, "=")
		s[key] = value
	}
	return s
}

const impair = "do=Link  impair,place=a,loss=1%,corrupt=0.5,delay=2ms,rate=1.5 Gb/s"

func TestParse(t *testing.T) {
	f, err := Parse(settings(impair))
	want := fabric.Impairment{Loss: 0.01, Corrupt: 0.5, Delay: 2 * time.Millisecond, BitsPerSecond: 1.5e9}
	if err != nil || f.Action != Impair || f.Impairment != want {
		t.Error(f, err)
	}
	f, err = Parse(settings("do=fail,what=ibv_reg_mr,nth=all,errno=eio"))
	if err != nil || f.What != "reg_mr" || f.Nth != Every || f.Errno != syscall.EIO {
		t.Error(f, err)
	}
	f, err = Parse(settings("do=fail,what=completion,status=IBV_WC_REM_OP_ERR,number=0x12"))
	if err != nil || f.Status != ib.WCRemoteOpErr || f.Number != 18 {
		t.Error(f, err)
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"do=link down":                    "needs a place",
		"do=fail,what=qp,errno=EIO":       "errno does not go with fail qp",
		"do=explode":                      "hca disable, hca enable",
		"do=link impair,place=a,loss=1":   "percentage",
		"do=link impair,place=a,loss=NaN": "percentage",
		"do=link impair,place=a,rate=100": "in bits",
		"do=link up,place=a,after=-1s":    "a time such as",
		"do=fail,what=listen,nth=0":       "from 1 on",
	} {
		if _, err := Parse(settings(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(impair)
	f.Add("do=fail,what=completion,status=FATAL_ERR,nth=2,after=1s")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(settings(text))
		if err != nil {
			return
		}
		i := got.Impairment
		isChance := i.Loss >= 0 && i.Loss <= 1
		notNegative := i.Delay >= 0 && i.BitsPerSecond >= 0 && got.Nth >= 0 && got.After >= 0
		if !isChance || !notNegative {
			t.Errorf("%q gives %+v", text, got)
		}
	})
}
