package kernel

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// Print writes the calls in order, each with what it makes and its source line, and then each kernel once.
//
//	call 3: b7 f32[4, 8] = kernel 2 matmul_add(b0, net.weight, net.bias)  # forward, model.tl:9:12
func (s *Sequence) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	var kernels []*Kernel
	numbers := map[*Kernel]int{}
	s.printCalls(out, "", func(k *Kernel) int {
		if _, seen := numbers[k]; !seen {
			numbers[k], kernels = len(kernels), append(kernels, k)
		}
		return numbers[k]
	})
	for i, k := range kernels {
		fmt.Fprintf(out, "\nkernel %d: %v", i, k)
	}
	return out.Flush()
}

func (s *Sequence) printCalls(out io.Writer, indent string, number func(*Kernel) int) {
	for i, call := range s.Calls {
		var made, used []string
		reads, writes := call.Buffers()
		for _, b := range writes {
			made = append(made, fmt.Sprint(s.BufferName(b), " ", s.Buffers[b].Type))
		}
		for _, b := range reads {
			used = append(used, s.BufferName(b))
		}
		fmt.Fprintf(out, "%scall %d: %s = kernel %d %s(%s)  # %v, %v\n", indent, i, strings.Join(made, ", "),
			number(call.Kernel), call.Kernel.Name(), strings.Join(used, ", "), call.Stage, call.Origin)
		if call.Iterations != nil {
			call.Iterations.Body.printCalls(out, indent+"    ", number)
		}
	}
}

// BufferName is a temporary's number, or else what lives in the buffer.
func (s *Sequence) BufferName(buffer int) string {
	switch home := s.Buffers[buffer].Home; home.Kind {
	case InVar:
		return home.Var.Name
	case InCounters:
		return "counters"
	case InInput:
		return fmt.Sprint("input", home.Index)
	case InResult:
		return fmt.Sprint("result", home.Index)
	case InConstant:
		return "constant"
	}
	return fmt.Sprint("b", buffer)
}
