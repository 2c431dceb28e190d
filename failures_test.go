package verbena_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/mad"
	"github.com/verbena-ib/verbena/verbs"
)

// useVerbs makes every kind of call of package verbs, and panics with the first error.
func useVerbs(t *testing.T, f *verbena.Fabric) {
	d := Must(f.Host("node1").Open(""))
	port := Must(d.Port(1))
	pd := Must(d.NewPD())
	cq := Must(d.NewCQ(0))
	region := Must(pd.Register(make([]byte, 8), verbs.LocalWrite))
	window := Must(pd.NewWindow())
	ah := Must(pd.NewAH(verbs.Path{Port: 1, LID: port.LID}))
	srq := Must(pd.NewSRQ(verbs.SRQConfig{}))
	qp := Must(pd.NewQP(verbs.QPConfig{Transport: verbs.UD, CQ: cq}))
	Must(qp.Query())
	group := Must(cm.Join(t.Context(), f.Host("node1"), "node1", "239.1.2.3"))
	check(qp.Attach(group.Path().GID, group.Path().LID))
	check(qp.Detach(group.Path().GID))
	check(srq.SetLimit(0))

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := cq.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
		check(err)
	}
	for _, object := range []io.Closer{group, qp, srq, ah, window, region, cq, pd, d} {
		check(object.Close())
	}
}

// useManagement makes every other kind of call of the packages mad and cm, likewise.
func useManagement(t *testing.T, f *verbena.Fabric) {
	client := Must(mad.Open(f.Host("node1"), "", 0))
	Must(client.Node(t.Context(), 1))
	check(client.Close())

	listener := Must(cm.Listen(f.Host("node2"), ":80"))
	newQP := func(host, adapter string) *verbs.QP {
		d := Must(f.Host(host).Open(adapter))
		return Must(Must(d.NewPD()).NewQP(verbs.QPConfig{CQ: Must(d.NewCQ(0))}))
	}
	for _, accept := range []bool{false, true} {
		qp := newQP("node1", "hca0")
		ctx, cancel := context.WithCancelCause(t.Context())
		go func() {
			_, err := cm.Dial(ctx, f.Host("node1"), "node2:80", func(string) (*verbs.QP, []byte, error) {
				return qp, nil, nil
			})
			cancel(err)
		}()
		request, err := listener.Next(ctx)
		if err != nil {
			check(context.Cause(ctx))
		}
		if accept {
			Must(request.Accept(t.Context(), newQP("node2", request.Adapter()), nil))
		} else {
			check(request.Reject(nil))
		}
		<-ctx.Done()
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// firstError runs a program that panics with its first error.
func firstError(program func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	program()
	return nil
}

func TestEachNamedCallCanBeMadeToFail(t *testing.T) {
	for _, what := range []string{
		verbena.FailNothing,
		verbena.FailOpenDevice, verbena.FailQueryDevice, verbena.FailQueryPort, verbena.FailAllocPD,
		verbena.FailDeallocPD, verbena.FailRegMR, verbena.FailDeregMR, verbena.FailAllocMW,
		verbena.FailDeallocMW, verbena.FailCreateAH, verbena.FailDestroyAH, verbena.FailCreateCQ,
		verbena.FailReqNotifyCQ, verbena.FailDestroyCQ, verbena.FailCreateQP, verbena.FailModifyQP,
		verbena.FailQueryQP, verbena.FailDestroyQP, verbena.FailAttachMcast, verbena.FailDetachMcast,
		verbena.FailCreateSRQ, verbena.FailModifySRQ, verbena.FailDestroySRQ, verbena.FailUmadRegister,
		verbena.FailUmadSend, verbena.FailCreateID, verbena.FailBindAddr, verbena.FailResolveAddr,
		verbena.FailResolveRoute, verbena.FailListen, verbena.FailConnect, verbena.FailAccept,
		verbena.FailReject, verbena.FailJoinMulticast,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := Must(verbena.Start(verbena.Config{}))
			defer f.Close() // the program leaks
			failure := verbena.Failure{What: what}
			var want error
			if what != verbena.FailNothing {
				failure.Errno = syscall.ENOSYS
				want = syscall.ENOSYS
			}
			ok(t, f.Fail("", failure))
			err := firstError(func() {
				useVerbs(t, f)
				useManagement(t, f)
			})
			if !errors.Is(err, want) {
				t.Errorf("failing %s gives %v", what, err)
			}
		})
	}
}

func TestAFailureCanChooseOneObject(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		qps, _ := pair(t, f, 0)
		ok(t, f.Fail("", verbena.Failure{What: verbena.FailQP, Number: uint32(qps[1].Num())}))
		objects := Must(f.Objects(""))
		for _, o := range objects {
			isChosen := o.Name == "QP "+qps[1].Num().String()
			if strings.Contains(o.Detail, "ERR") != isChosen {
				t.Errorf("%s on %s is %s", o.Name, o.Adapter, o.Detail)
			}
		}
		if len(objects) != 8 {
			t.Errorf("the objects are %v", objects)
		}
	})
}
