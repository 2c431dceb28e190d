package ib

// WCStatus is the outcome of a work request.
type WCStatus uint32

// The statuses.
const (
	WCSuccess             WCStatus = 0
	WCLocalLengthErr      WCStatus = 1
	WCLocalQPOpErr        WCStatus = 2
	WCLocalProtectionErr  WCStatus = 4
	WCFlushErr            WCStatus = 5
	WCBindErr             WCStatus = 6
	WCBadResponseErr      WCStatus = 7
	WCLocalAccessErr      WCStatus = 8
	WCRemoteInvalidErr    WCStatus = 9
	WCRemoteAccessErr     WCStatus = 10
	WCRemoteOpErr         WCStatus = 11
	WCRetryExceededErr    WCStatus = 12
	WCRNRRetryExceededErr WCStatus = 13
	WCFatalErr            WCStatus = 19
	WCResponseTimeoutErr  WCStatus = 20
	WCGeneralErr          WCStatus = 21
)

func (s WCStatus) String() string {
	return [...]string{
		WCSuccess: "SUCCESS", WCLocalLengthErr: "LOC_LEN_ERR", WCLocalQPOpErr: "LOC_QP_OP_ERR", WCLocalProtectionErr: "LOC_PROT_ERR",
		WCFlushErr: "WR_FLUSH_ERR", WCBindErr: "MW_BIND_ERR", WCBadResponseErr: "BAD_RESP_ERR",
		WCRemoteInvalidErr: "REM_INV_REQ_ERR", WCRemoteAccessErr: "REM_ACCESS_ERR", WCRemoteOpErr: "REM_OP_ERR",
		WCRetryExceededErr: "RETRY_EXC_ERR", WCRNRRetryExceededErr: "RNR_RETRY_EXC_ERR",
		WCLocalAccessErr: "LOC_ACCESS_ERR", WCFatalErr: "FATAL_ERR", WCResponseTimeoutErr: "RESP_TIMEOUT_ERR", WCGeneralErr: "GENERAL_ERR",
	}[s]
}

// WCOpcode says what kind of request completed.
type WCOpcode uint32

// The kinds of completion.
const (
	WCSend WCOpcode = iota
	WCWrite
	WCRead
	WCCompareSwap
	WCFetchAdd
	WCBind
	WCLocalInvalidate
	WCAtomicWrite  WCOpcode = 9
	WCRecv         WCOpcode = 128
	WCRecvWriteImm WCOpcode = 129
)

// WCFlags say which optional parts a completion has.
type WCFlags uint32

// The flags.
const (
	WCWithGRH        WCFlags = 1
	WCWithImm        WCFlags = 2
	WCWithInvalidate WCFlags = 8
)

// WC is a work completion.
type WC struct {
	ID          WRID
	Status      WCStatus
	Op          WCOpcode
	Len         uint32
	Imm         Immediate
	Invalidated Key
	QP, SrcQP   QPN
	Flags       WCFlags
	PKeyIndex   uint16
	SLID        LID
	SL          SL
	PathBits    uint8
	Port        PortNum
}

// ErrorStatuses returns the statuses of errors, by name.
func ErrorStatuses() map[string]WCStatus {
	all := map[string]WCStatus{}
	for s := WCSuccess + 1; s <= WCGeneralErr; s++ {
		if s.String() != "" {
			all[s.String()] = s
		}
	}
	return all
}
