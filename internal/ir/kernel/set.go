package kernel

import (
	"encoding/binary"
	"encoding/json"
)

// A Set keeps one of each different kernel.
type Set struct {
	byKey map[string]*Kernel
	key   []byte // scratch: the encoding of the kernel being looked up
}

// Intern returns the set's kernel that equals k, which is k if there was none.
func (s *Set) Intern(k *Kernel) *Kernel {
	s.key = s.key[:0]
	s.ints(len(k.Operands), k.Scalars, bit(k.Full))
	for _, operand := range k.Operands {
		s.ints(int(operand.DType), operand.Low, operand.High, operand.First, bit(operand.Written), bit(operand.Aligned))
	}
	if k.Loop != nil {
		s.ints(len(k.Loop.Axes), len(k.Loop.Body))
		for _, axis := range k.Loop.Axes {
			s.ints(axis.Size, bit(axis.Reduced))
		}
		for i := range k.Loop.Body {
			instr := &k.Loop.Body[i]
			s.ints(int(instr.Op), int(instr.DType), int(instr.Fn), instr.Operand, instr.Scalar, instr.Step, instr.Size)
			s.ints(instr.Args...)
			s.ints(instr.Strides...)
		}
	}
	switch heavy := k.Heavy.(type) {
	case nil:
	case *MatMul: // not through JSON, which is too slow for the thousands in an unrolled loop
		s.ints(heavy.M, heavy.N, heavy.K, heavy.A.Operand, heavy.B.Operand, bit(heavy.Rounds))
		s.ints(heavy.A.Strides...)
		s.ints(heavy.B.Strides...)
	default:
		fields, _ := json.Marshal(heavy)
		s.key = append(append(s.key, heavy.Name()...), fields...)
	}
	if known := s.byKey[string(s.key)]; known != nil {
		return known
	}
	if s.byKey == nil {
		s.byKey = map[string]*Kernel{}
	}
	s.byKey[string(s.key)] = k
	return k
}

// ints appends a list to the key, with its length.
func (s *Set) ints(values ...int) {
	s.key = append(s.key, byte(len(values)))
	for _, v := range values {
		s.key = binary.AppendVarint(s.key, int64(v))
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
