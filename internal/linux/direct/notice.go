//go:build linux

package direct

// This file tells the library what it has to do after one of libibverbs' commands. Its other half
// is preload/lib/commands.c.

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// noticeKind says what a command has done.
type noticeKind uint32

const (
	noNotice noticeKind = iota
	// cqCreated has the CQ's handle, and the provider's object.
	cqCreated
	// cqMustBeLocked says that nothing has been done. The library locks the CQ, and makes the
	// command again.
	cqMustBeLocked
	// qpCreated has the handles of the QP's CQs, and the provider's object.
	qpCreated
	// qpEmptied has the number of a QP that has been destroyed or reset, and the handles of its CQs.
	qpEmptied
	// keyWithdrawn says that a memory region has been deregistered.
	keyWithdrawn
)

// Notice is what the library is told about a command. The zero value tells it nothing.
type Notice struct {
	Kind   noticeKind
	QPN    ib.QPN
	CQs    [2]Handle
	Object abi.Cookie // the user handle, which libibverbs makes the address of its object
}

// CreatedNotice announces a new CQ.
func (cq *CQ) CreatedNotice() Notice {
	return Notice{Kind: cqCreated, CQs: [2]Handle{cq.handle}, Object: cq.shared.Cookie}
}

// LockNotice asks the library to lock a CQ for a command.
func (cq *CQ) LockNotice() Notice {
	return Notice{Kind: cqMustBeLocked, CQs: [2]Handle{cq.handle}}
}

// CreatedNotice announces a new QP, which has a user handle.
func (qp *QP) CreatedNotice(object abi.Cookie) Notice {
	return Notice{Kind: qpCreated, CQs: qp.cqHandles(), Object: object}
}

// EmptiedNotice has the library remove the completions of a QP that has been destroyed or reset,
// as mlx5's provider does.
func (qp *QP) EmptiedNotice() Notice {
	return Notice{Kind: qpEmptied, QPN: qp.hw.Num(), CQs: qp.cqHandles()}
}

// WithdrawnNotice has the library deliver the payloads that are still in its CQs, before the program
// learns that a region is deregistered and takes its memory back ("Payloads").
func WithdrawnNotice() Notice { return Notice{Kind: keyWithdrawn} }

func (qp *QP) cqHandles() [2]Handle { return [2]Handle{qp.sendCQ.handle, qp.recvCQ.handle} }
