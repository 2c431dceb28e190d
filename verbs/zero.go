package verbs

// A nil pointer to one of this package's objects, or a pointer to its zero value, belongs to no
// device. Each method that can fail checks for those first.

func (d *Device) isZero() bool { return d == nil || d.back == nil }
func (pd *PD) isZero() bool    { return pd == nil || pd.o.device == nil }
func (r *Region) isZero() bool { return r == nil || r.o.device == nil }
func (w *Window) isZero() bool { return w == nil || w.o.device == nil }
func (cq *CQ) isZero() bool    { return cq == nil || cq.o.device == nil }
func (s *SRQ) isZero() bool    { return s == nil || s.o.device == nil }
func (qp *QP) isZero() bool    { return qp == nil || qp.o.device == nil }
func (ah *AH) isZero() bool    { return ah == nil || ah.o.device == nil }
