package ib

// WCStatus is the outcome of a work request (enum ibv_wc_status).
type WCStatus uint32

// The completion statuses. The gaps are statuses that Verbena never gives, such as those of the
// reliable datagram service.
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

// String names the status as libibverbs does, without IBV_WC_. It is empty for any value that is
// not one of the constants above.
func (s WCStatus) String() string {
	names := [...]string{
		WCSuccess:             "SUCCESS",
		WCLocalLengthErr:      "LOC_LEN_ERR",
		WCLocalQPOpErr:        "LOC_QP_OP_ERR",
		WCLocalProtectionErr:  "LOC_PROT_ERR",
		WCFlushErr:            "WR_FLUSH_ERR",
		WCBindErr:             "MW_BIND_ERR",
		WCBadResponseErr:      "BAD_RESP_ERR",
		WCLocalAccessErr:      "LOC_ACCESS_ERR",
		WCRemoteInvalidErr:    "REM_INV_REQ_ERR",
		WCRemoteAccessErr:     "REM_ACCESS_ERR",
		WCRemoteOpErr:         "REM_OP_ERR",
		WCRetryExceededErr:    "RETRY_EXC_ERR",
		WCRNRRetryExceededErr: "RNR_RETRY_EXC_ERR",
		WCFatalErr:            "FATAL_ERR",
		WCResponseTimeoutErr:  "RESP_TIMEOUT_ERR",
		WCGeneralErr:          "GENERAL_ERR",
	}
	if s > WCGeneralErr {
		return ""
	}
	return names[s]
}

// ErrorStatuses returns every status but WCSuccess, by its name.
func ErrorStatuses() map[string]WCStatus {
	all := map[string]WCStatus{}
	for s := WCSuccess + 1; s <= WCGeneralErr; s++ {
		if name := s.String(); name != "" {
			all[name] = s
		}
	}
	return all
}

// WCOpcode says what kind of work request has completed (enum ibv_wc_opcode).
type WCOpcode uint32

// The completion opcodes. Those from WCRecv on are of the receive queue.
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

// WCFlags say which optional parts a completion has (enum ibv_wc_flags).
type WCFlags uint32

// The completion flags.
const (
	WCWithGRH        WCFlags = 1 // the first 40 bytes of the receive buffer hold a GRH
	WCWithImm        WCFlags = 2 // Imm is valid
	WCWithInvalidate WCFlags = 8 // Invalidated is valid
)

// WC is a work completion (struct ibv_wc).
type WC struct {
	ID          WRID
	Status      WCStatus
	Op          WCOpcode
	Len         uint32 // byte_len
	Imm         Immediate
	Invalidated Key // the R_Key that a send with invalidate named
	QP          QPN // the local QP
	SrcQP       QPN // the sender of a datagram
	Flags       WCFlags
	PKeyIndex   uint16
	SLID        LID
	SL          SL
	PathBits    uint8 // dlid_path_bits: which of the port's LIDs the packet was sent to
	Port        PortNum
}
