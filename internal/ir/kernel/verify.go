package kernel

import "fmt"

// Verify returns an error if a sequence breaks a rule that the planner and the back ends rely on.
func (s *Sequence) Verify() error {
	written, replaced := make([]bool, len(s.Buffers)), make([]bool, len(s.Buffers))
	for i := range s.Calls {
		call := &s.Calls[i]
		fail := func(format string, args ...any) error {
			return fmt.Errorf("call %d, of %s, %s", i, call.Kernel.Name(), fmt.Sprintf(format, args...))
		}
		if len(call.Args) != len(call.Kernel.Operands) || len(call.Scalars) != call.Kernel.Scalars {
			return fail("has %d operands and %d scalars", len(call.Args), len(call.Scalars))
		}
		for k, arg := range call.Args {
			if operand := call.Kernel.Operands[k]; !operand.liesIn(&s.Buffers[arg.Buffer], arg.Offset) {
				return fail("takes %+v from byte %d of a %v", operand, arg.Offset, s.Buffers[arg.Buffer].Type)
			}
		}
		reads, writes := call.Buffers()
		for _, b := range reads {
			if replaced[b] || !written[b] && s.Buffers[b].Home.Kind == Temporary {
				return fail("reads buffer %d, which is not there", b)
			}
		}
		for _, b := range writes {
			if written[b] {
				return fail("writes buffer %d a second time", b)
			}
			written[b] = true
		}
		for _, alias := range call.Overwrites {
			replaced[alias.Read] = true
		}
	}
	return nil
}

// liesIn reports whether an operand at a byte offset has the buffer's type, stays inside it, and is aligned as
// it claims. Blocks are written as their codes and their scales.
func (o Operand) liesIn(b *Buffer, offset int) bool {
	low, high := o.Extent()
	return (o.DType == b.DType || o.Written && b.DType.InBlocks()) && offset+low >= 0 && offset+high <= b.Bytes() &&
		(!o.Aligned || offset%AlignedBytes == 0)
}
