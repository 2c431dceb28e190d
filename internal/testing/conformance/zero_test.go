package conformance

import (
	"context"
	"errors"
	"reflect"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/mad"
	"github.com/verbena-ib/verbena/verbs"
)

func TestAZeroHostGivesAnError(t *testing.T) {
	r := newRig(t)
	prepare := func(string) (*verbs.QP, []byte, error) { return nil, nil, errors.New("prepare was called") }
	for _, host := range []*verbs.Host{nil, {}} {
		errs := []error{
			second(host.Adapters()),
			second(host.Open("")),
			second(cm.Dial(r.ctx, host, "node2:1", prepare)),
			second(cm.Dial(r.ctx, host, "127.0.0.1:1", prepare)),
			second(cm.DialStream(r.ctx, host, "node2:1")),
			second(cm.Listen(host, ":1")),
			second(cm.ListenStream(host, ":1")),
			second(cm.Join(r.ctx, host, "", "239.1.2.3")),
			second(mad.Open(host, "", 0)),
			second(mad.Listen(host, "hca0", 0, mad.Service{Class: vendorClass})),
		}
		for _, err := range host.Watch(r.ctx) {
			errs = append(errs, err)
		}
		for _, err := range errs {
			r.want(err, syscall.EINVAL, "the Host is nil or zero")
		}
	}
}

// Methods are found by reflection, so that new ones are covered too.
func TestZeroObjectsGiveErrors(t *testing.T) {
	objects := []any{
		&verbs.Device{}, &verbs.PD{}, &verbs.Region{}, &verbs.Window{}, &verbs.CQ{}, &verbs.SRQ{},
		&verbs.QP{}, &verbs.AH{},
		&cm.Listener{}, &cm.Request{}, &cm.Connection{}, &cm.Stream{}, &cm.Membership{},
		&mad.Client{}, &mad.Server{}, &mad.Request{},
	}
	for _, object := range objects {
		zero := reflect.ValueOf(object)
		null := reflect.Zero(zero.Type())
		for method := range zero.Type().Methods() {
			t.Run(zero.Type().Elem().String()+"."+method.Name, func(t *testing.T) {
				if !returnsError(method) {
					callWithZeros(t.Context(), zero, method) // it must not panic
					return
				}
				for _, receiver := range []reflect.Value{zero, null} {
					results := callWithZeros(t.Context(), receiver, method)
					err, _ := results[len(results)-1].Interface().(error)
					if !errors.Is(err, syscall.EINVAL) {
						t.Errorf("the error is %v", err)
					}
				}
			})
		}
	}
}

func returnsError(m reflect.Method) bool {
	n := m.Type.NumOut()
	return n > 0 && m.Type.Out(n-1) == reflect.TypeFor[error]()
}

// callWithZeros calls a method with a real context, and zero for each other argument.
func callWithZeros(ctx context.Context, receiver reflect.Value, m reflect.Method) []reflect.Value {
	args := []reflect.Value{receiver}
	for i := 1; i < m.Type.NumIn(); i++ {
		if m.Type.In(i) == reflect.TypeFor[context.Context]() {
			args = append(args, reflect.ValueOf(ctx))
		} else {
			args = append(args, reflect.Zero(m.Type.In(i)))
		}
	}
	if m.Type.IsVariadic() {
		return m.Func.CallSlice(args)
	}
	return m.Func.Call(args)
}

func TestZeroArgumentsAreRefused(t *testing.T) {
	r := newRig(t)
	a, _ := r.pair(verbs.RC)
	ud, _ := r.pair(verbs.UD)
	for _, err := range []error{
		second(a.pd.NewQP(verbs.QPConfig{CQ: &verbs.CQ{}})),
		second(a.pd.NewQP(verbs.QPConfig{CQ: a.cq, RecvCQ: &verbs.CQ{}})),
		second(a.pd.NewQP(verbs.QPConfig{CQ: a.cq, SRQ: &verbs.SRQ{}})),
		a.PostRecv(verbs.Recv{Spans: []verbs.Span{{Region: &verbs.Region{}}}}),
		a.PostSend(verbs.Send{Op: verbs.OpBind, Window: &verbs.Window{}, Spans: a.span(0, 8)}),
		ud.PostSend(verbs.Send{To: verbs.Destination{AH: &verbs.AH{}}}),
	} {
		r.want(err, syscall.EINVAL, "not made on this device")
	}
	r.ok(a.PostSend(), a.PostRecv(), second(a.cq.Poll(nil)), second(a.cq.Wait(r.ctx, nil)))

	l := Must(cm.Listen(r.host, ":0"))
	defer l.Close()
	address := r.addressWithPort(l.Addr().Port())
	r.want(second(cm.Dial(r.ctx, r.host, address, nil)), syscall.EINVAL, "a function")
	for _, qp := range []*verbs.QP{nil, {}} {
		prepare := func(string) (*verbs.QP, []byte, error) { return qp, nil, nil }
		r.want(second(cm.Dial(r.ctx, r.host, address, prepare)), syscall.EINVAL, "needs an RC QP")
	}
}
