// Package c prints kernels as C, for the CPU. The text is the same on every host: the vector width
// is a macro, which the C compiler's flags decide.
//
// Loops, scans and scatters are printed from Go. For the other kernels, Go chooses the sizes and prints them as macros,
// followed by hand-written C from include/. A kernel is a list of phases, each of some parallel tasks: see abi.h.
package c

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A printer gives the source, the workspace and the time of one kind of kernel. None of them depends on the host.
type printer struct {
	source    func(*kernel.Kernel) source
	workspace func(*kernel.Kernel) int // bytes of the arena; nil for none
	seconds   func(*kernel.Kernel) float64
}

// printers are by kernel.Kernel.Kind.
var printers = map[string]printer{
	"loop":           loopPrinter,
	"matmul":         matMulPrinter,
	"conv":           convPrinter,
	"attention":      attentionPrinter,
	"collective":     collectivePrinter,
	"repeat":         collectivePrinter, // it has no source either: the host unrolls it
	"scan":           {source: scanSource, seconds: secondsFromWork(scanWork)},
	"scatter_add":    {source: scatterSource, seconds: secondsFromWork(scatterWork)},
	"scatter_reduce": {source: scatterSource, seconds: secondsFromWork(scatterWork)},
	"topk":           {source: topKSource, seconds: secondsFromWork(topKWork)},
}

func printerOf(k *kernel.Kernel) printer {
	p, ok := printers[k.Kind()]
	if !ok {
		panic("the CPU has no printer for " + k.Kind())
	}
	return p
}

// A source is one kernel's C. Several share a file, so each name that text declares at file scope must start with k_,
// which is replaced by the kernel's own prefix. Its macros are undefined after it.
type source struct {
	headers []string // the files of include/ that it needs beyond elementwise.h; a .c file includes each once
	text    string
	phases  []phase
}

// A phase is a tc_phase of abi.h.
type phase struct {
	run      string // a function in the text
	tasks    string // a constant expression, at least 1
	together string // another, or empty
}

// text builds indented C.
type text struct{ clike.Text }

// define takes names and values in turn, and prints a macro for each pair. An int becomes an i64, and a bool 0 or 1.
func (t *text) define(pairs ...any) {
	for i := 0; i < len(pairs); i += 2 {
		switch value := pairs[i+1].(type) {
		case int:
			t.Line("#define %s ((i64)%d)", pairs[i], value)
		case bool:
			t.Line("#define %s %d", pairs[i], oneIf(value))
		default:
			t.Line("#define %s %v", pairs[i], value)
		}
	}
}

// paste copies a file of include/ into this kernel's text, where it sees the macros defined so far.
func (t *text) paste(name string) { t.WriteString(included(name)) }

// elementType is the C type of an operand's elements.
func elementType(d tensor.DType) string {
	return [...]string{
		tensor.Bool: "uint8_t", tensor.U8: "uint8_t", tensor.I32: "int32_t", tensor.F32: "float", tensor.BF16: "bf16",
		tensor.Int8: "int8", tensor.NF4: "nf4",
	}[d]
}
