package kernel

import (
	"strings"
	"testing"

	"tc/internal/ir/tensor"
)

func TestVerifyFindsWhatFusionMayBreak(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(s *Sequence)
		says  string
	}{
		"nothing":          {func(*Sequence) {}, ""},
		"the order":        {func(s *Sequence) { s.Calls[0], s.Calls[1] = s.Calls[1], s.Calls[0] }, "not there"},
		"an offset":        {func(s *Sequence) { s.Calls[1].Args[0].Offset = 4 }, "from byte 4"},
		"a second writer":  {func(s *Sequence) { s.Calls[1].Args[1].Buffer = 1 }, "a second time"},
		"a missing scalar": {func(s *Sequence) { s.Calls[0].Kernel.Scalars = 1 }, "0 scalars"},
	} {
		t.Run(name, func(t *testing.T) {
			vector := tensor.Type{DType: tensor.F32, Shape: tensor.Shape{4}}
			in, out := Operand{DType: tensor.F32, High: 4}, Operand{DType: tensor.F32, High: 4, Written: true}
			k := &Kernel{Operands: []Operand{in, out}}
			s := &Sequence{
				Buffers: []Buffer{{Type: vector, Home: Home{Kind: InInput}}, {Type: vector}, {Type: vector}},
				Calls:   []Call{{Kernel: k, Args: []Arg{{0, 0}, {1, 0}}}, {Kernel: k, Args: []Arg{{1, 0}, {2, 0}}}},
			}
			c.spoil(s)
			err := s.Verify()
			if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v, want %q", err, c.says)
			}
		})
	}
}
