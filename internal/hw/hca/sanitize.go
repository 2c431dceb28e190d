package hca

// This file and the other sanitize*.go are the adapters of a sanitized fabric. They behave as the least
// forgiving that the specification allows, and report the mistakes that they can prove. This one decides
// when posted requests start. docs/sanitizer.md describes it all for users.

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// Sanitizer is what the adapters of a sanitized fabric share.
type Sanitizer struct {
	Log *sanitizer.Log

	net       *fabric.Network
	random    *rand.Rand
	calls     uint64 // see call.serial
	destroyed destroyedObjects
	checksums checksummer
	liberties [numLiberties]int
}

// NewSanitizer returns a sanitizer whose choices follow from a seed.
func NewSanitizer(net *fabric.Network, log *sanitizer.Log, seed uint64) *Sanitizer {
	const stream = 0x5a17 // keeps these numbers apart from those of impaired links
	return &Sanitizer{Log: log, net: net, random: rand.New(rand.NewPCG(seed, stream)), checksums: newChecksummer()}
}

// call is one of a program's calls. The zero value is one of which nothing is known.
type call struct {
	stack  sanitizer.Stack
	serial uint64 // orders the calls of a fabric
}

// as gives the call its role in a finding.
func (c call) as(role string) sanitizer.Call { return sanitizer.Call{Role: role, Stack: c.stack} }

// A request starts when its program waits for completions. Some programs never do, so it also starts
// after a delay. The longer that is, the more it shows. So a program has an allowance of time, which
// grows back slowly, and each delay is half of what is left.
const (
	minDelay     = 30 * time.Microsecond
	maxAllowance = 100 * time.Millisecond
	// allowanceShare is how many times slower than real time the allowance grows.
	allowanceShare = 200
)

// Where one thread posts and another waits, every request would sit out a delay, which costs several times
// what the request does. A mistake in a loop is made again and again. So once the delay alone has started
// many requests in a row, a call that has often been delayed is delayed only now and then.
const (
	manyDelays   = 100
	delayedShare = 4    // one post in so many
	maxCallers   = 4096 // whose delays are counted
)

// Program is a user of a sanitized fabric's adapters, such as a process. Its QPs hold their requests
// back until it waits for them.
type Program struct {
	*Sanitizer
	caller func() sanitizer.Stack

	holding     []*QP // those with requests that may not start yet, in the order of their last posts
	timer       *loop.Timer
	delay       time.Duration // that the timer was started with
	allowance   time.Duration
	allowanceAt time.Time
	unwaited    int            // delays that have run out since it last waited
	splits      int            // see startUpToCompletion
	delays      map[string]int // by the keys of the posts' stacks
}

// NewProgram returns a new user. caller gives the stack of the call that the adapter is serving for it,
// or nil. A nil Sanitizer returns nil, which stands for a user that is not sanitized.
func (s *Sanitizer) NewProgram(caller func() sanitizer.Stack) *Program {
	if s == nil {
		return nil
	}
	p := &Program{Sanitizer: s, caller: caller, allowance: maxAllowance, allowanceAt: time.Now()}
	p.delays = map[string]int{}
	p.timer = s.net.NewTimer(p.delayEnded)
	return p
}

// currentCall returns the call that is being served.
func (p *Program) currentCall() call {
	p.calls++
	return call{stack: p.caller(), serial: p.calls}
}

// hold notes that a QP has had a post.
func (p *Program) hold(qp *QP, posting call) {
	p.holding = slices.DeleteFunc(p.holding, func(other *QP) bool { return other == qp })
	p.holding = append(p.holding, qp)
	if p.skipsDelay(posting) {
		qp.release()
	}
	p.updateTimer()
}

// skipsDelay decides whether a post's requests start at once. See manyDelays.
func (p *Program) skipsDelay(posting call) bool {
	if p.unwaited < manyDelays || posting.stack == nil {
		return false
	}
	key := posting.stack.Key()
	if p.delays[key] >= manyDelays {
		return p.random.IntN(delayedShare) != 0
	}
	if len(p.delays) >= maxCallers {
		clear(p.delays)
	}
	p.delays[key]++
	return false
}

// forget notes that a QP holds nothing back any more.
func (p *Program) forget(qp *QP) {
	qp.sanitized.passedOver = false
	p.holding = slices.DeleteFunc(p.holding, func(other *QP) bool { return other == qp })
	p.updateTimer()
}

// updateTimer has the timer run exactly while requests are held back.
func (p *Program) updateTimer() {
	if len(p.holding) == 0 {
		p.timer.Stop()
		return
	}
	if p.timer.Running() {
		return
	}
	now := time.Now()
	p.allowance = min(maxAllowance, p.allowance+now.Sub(p.allowanceAt)/allowanceShare)
	p.allowanceAt = now
	p.delay = max(minDelay, p.allowance/2)
	p.delay += time.Duration(p.random.Int64N(int64(p.delay / 4)))
	p.timer.Start(p.delay)
}

// Waits tells the adapters that the program has nothing to do until something completes.
//
// Only the QP that it has posted to last goes on. The others wait for the timer, so that a program
// which counts on the order of its posts to different QPs sees them in the other order.
//
// It reports whether that QP has gone only as far as its next completion, and so wants to hear of the
// program's next wait too.
func (p *Program) Waits() (holdsRest bool) {
	p.unwaited = 0
	newest := p.passOverAll()
	if newest == nil {
		return false
	}
	if newest.placeTailFirst() {
		return false
	}
	if newest.startUpToCompletion() {
		return true
	}
	newest.startHeld()
	return false
}

// passOverAll returns the QP that has had the last post, or nil if none holds requests back.
func (p *Program) passOverAll() (newest *QP) {
	for _, qp := range p.holding {
		qp.sanitized.passedOver = true
		newest = qp
	}
	if len(p.holding) > 1 {
		p.liberties[reorderedQPs]++
	}
	return newest
}

// delayEnded lets the QPs go on that have been passed over, and then passes over those that are left.
func (p *Program) delayEnded() {
	p.allowance = max(0, p.allowance-p.delay)
	var overdue []*QP
	for _, qp := range p.holding {
		if qp.sanitized.passedOver {
			overdue = append(overdue, qp)
		}
	}
	p.random.Shuffle(len(overdue), func(i, j int) { overdue[i], overdue[j] = overdue[j], overdue[i] })
	if !p.holding[len(p.holding)-1].sanitized.passedOver {
		p.unwaited++
		p.passOverAll().release()
	}
	for _, qp := range overdue {
		qp.release()
	}
	p.updateTimer()
}

// heldBack says that some of the QP's requests are held back, as the end of a cause, or returns "".
func (qp *QP) heldBack() string {
	if s := qp.sanitized; s == nil || s.released == s.posts.count {
		return ""
	}
	return "; the sanitizer had yet to start them, so wait for a request's completion if it matters"
}

// release lets all of the QP's posted requests start, unless the first is to land in two steps.
func (qp *QP) release() {
	if !qp.placeTailFirst() {
		qp.startHeld()
	}
}

// startUpToCompletion lets the QP's held requests start as far as the first that is signalled, if more follow,
// and reports whether it has. That catches a program which takes one completion for that of a later request.
// It costs a call for each completion, so in the long run it is done only now and then.
func (qp *QP) startUpToCompletion() bool {
	const always, laterShare = 1000, 16
	s := qp.sanitized
	// Reads that are overtaken, and CQs that overrun, need many requests at once.
	cq := qp.config.SendCQ
	unpolled, _ := cq.Queue.Len() // a corrupt one is found when it is used
	if s.results > 0 || s.posts.count+unpolled > cq.Depth() {
		return false
	}
	end := s.released
	for end < s.posts.count && !qp.config.SignalAll && s.at(end).Flags&ib.SendSignaled == 0 {
		end++
	}
	p := s.program
	if end+1 >= s.posts.count || p.splits >= always && p.random.IntN(laterShare) != 0 {
		return false
	}
	p.splits++
	s.released = end + 1
	qp.Doorbell()
	return true
}

// StartHeld starts what is held back for the CQ's QPs. It goes before a verb that works on the CQ.
func (cq *CQ) StartHeld() {
	if p := cq.config.Program; p != nil {
		for _, qp := range slices.Clone(p.holding) {
			if qp.config.SendCQ == cq {
				qp.startHeld()
			}
		}
	}
}

// startHeld lets all of the QP's posted requests start. A verb that works on a QP or on its CQ, and does not
// end it, has that done: on hardware it takes far longer than they do.
func (qp *QP) startHeld() {
	s := qp.sanitized
	if s == nil {
		return
	}
	s.released = s.posts.count
	s.program.forget(qp)
	qp.Doorbell()
}
