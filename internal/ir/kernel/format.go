package kernel

import (
	"encoding/json"
	"fmt"
	"strings"

	"tc/internal/ir/graph"
)

// Name is a short identifier that says what a kernel does, as in matmul_add_relu. It is made of
// the primitives' names alone, and is not unique.
func (k *Kernel) Name() string {
	const maxWords = 5
	var words []string
	seen := map[string]bool{}
	addWord := func(word string) {
		if !seen[word] && len(words) < maxWords {
			words, seen[word] = append(words, word), true
		}
	}
	if k.Heavy != nil {
		addWord(k.Heavy.Name())
	}
	if k.Loop != nil {
		for _, instr := range k.Loop.Body {
			if instr.Op == Reduce {
				addWord(graph.Reduce{Fn: instr.Fn}.Name())
			}
		}
		for _, instr := range k.Loop.Body {
			switch instr.Op {
			case Apply:
				if instr.Fn != graph.Round {
					addWord(instr.Fn.Name())
				}
			case Gather, Random:
				addWord(instr.Op.String())
			}
		}
	}
	if len(words) == 0 {
		return "copy"
	}
	return strings.Join(words, "_")
}

// Kind is the key of the kernel's printer in each target's table.
func (k *Kernel) Kind() string {
	if k.Heavy == nil {
		return "loop"
	}
	return k.Heavy.Kind()
}

// Sizes describes the kernel's dimensions, for reports. A loop's reduced axes are in parentheses.
func (k *Kernel) Sizes() string {
	if k.Heavy != nil {
		return k.Heavy.Sizes()
	}
	return k.Loop.sizes()
}

func (l *Loop) sizes() string {
	sizes := make([]string, len(l.Axes))
	for i, axis := range l.Axes {
		sizes[i] = fmt.Sprint(axis.Size)
		if axis.Reduced {
			sizes[i] = "(" + sizes[i] + ")"
		}
	}
	return "[" + strings.Join(sizes, ", ") + "]"
}

func (o Opcode) String() string {
	return [...]string{
		"load", "gather", "scalar", "index", "upper index", "random", "apply", "reduce", "store", "product",
	}[o]
}

// String prints the whole kernel. Equal kernels, and only those, print alike.
func (k *Kernel) String() string {
	if batch, ok := k.Heavy.(*Batch); ok {
		return fmt.Sprintf("%d sets of operands for %v", batch.Sets, batch.Of)
	}
	var s strings.Builder
	fmt.Fprintf(&s, "%s, %d scalars\n", k.Name(), k.Scalars)
	if k.Full {
		s.WriteString("  in full precision\n")
	}
	for i, operand := range k.Operands {
		fmt.Fprintf(&s, "  p%d: %+v\n", i, operand)
	}
	if k.Heavy != nil {
		fields, _ := json.Marshal(k.Heavy)
		fmt.Fprintf(&s, "  %s\n", fields)
	}
	if k.Loop != nil {
		fmt.Fprintf(&s, "  for %s\n", k.Loop.sizes())
		for i, instr := range k.Loop.Body {
			fmt.Fprintf(&s, "    v%d: %v = %v\n", i, instr.DType, instr)
		}
	}
	return s.String()
}

func (i Instr) String() string {
	switch i.Op {
	case Load:
		return fmt.Sprintf("load p%d%v", i.Operand, i.Strides)
	case Gather:
		return fmt.Sprintf("gather p%d%v + %d * v%d of %d", i.Operand, i.Strides, i.Step, i.Args[0], i.Size)
	case Scalar:
		return fmt.Sprintf("s%d", i.Scalar)
	case Index, UpperIndex:
		return fmt.Sprintf("%v s%d + %v", i.Op, i.Scalar, i.Strides)
	case Random:
		return fmt.Sprintf("random p%d s%d %v", i.Operand, i.Scalar, i.Args)
	case Apply:
		return fmt.Sprintf("%s %v", i.Fn.Name(), i.Args)
	case Reduce:
		return fmt.Sprintf("reduce %s v%d", i.Fn.Name(), i.Args[0])
	case Store:
		return fmt.Sprintf("store v%d to p%d%v", i.Args[0], i.Operand, i.Strides)
	}
	return i.Op.String()
}
