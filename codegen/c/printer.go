// Package c prints kernels as C, for the CPU. The text is the same on every host: the vector width
// is a macro, which the C compiler's flags decide.
package c

import (
	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A printer is all that the target knows of one kind of kernel. None of it depends on the host.
type printer struct {
	source    func(*kernel.Kernel) source
	workspace func(*kernel.Kernel) int // bytes of the arena; nil for none
	seconds   func(*kernel.Kernel) float64
}

// printers are by kernel.Kernel.Kind.
var printers = map[string]printer{
	"loop":        loopPrinter,
	"matmul":      matMulPrinter,
	"conv":        convPrinter,
	"attention":   attentionPrinter,
	"collective":  collectivePrinter,
	"scan":        {source: scanSource, seconds: whenShared(scanWork)},
	"scatter_add": {source: scatterSource, seconds: whenShared(scatterWork)},
	"topk":        {source: topKSource, seconds: whenShared(topKWork)},
}

func printerOf(k *kernel.Kernel) printer {
	p, ok := printers[k.Kind()]
	if !ok {
		panic("the CPU has no printer for " + k.Kind())
	}
	return p
}

// A source is one kernel's C. Several share a file, so each name that text declares at file scope
// starts with k_, which becomes the kernel's own prefix. Its macros end where it ends.
type source struct {
	headers []string // of include/, beyond vector.h and elementwise.h; each is read once per file
	text    string
	phases  []phase
}

// A phase is a tc_phase of abi.h.
type phase struct {
	run   string // a function in the text
	tasks string // a constant expression, at least 1
}

// text builds indented C.
type text struct{ clike.Text }

// define prints a macro for each name and value in turn.
func (t *text) define(pairs ...any) {
	for i := 0; i < len(pairs); i += 2 {
		switch value := pairs[i+1].(type) {
		case int:
			t.Line("#define %s ((i64)%d)", pairs[i], value)
		case bool:
			t.Line("#define %s %d", pairs[i], map[bool]int{true: 1}[value])
		default:
			t.Line("#define %s %v", pairs[i], value)
		}
	}
}

// paste prints a file of include/, as part of this kernel: it sees the macros defined so far.
func (t *text) paste(name string) { t.WriteString(included(name)) }

// elementType is the C type of an operand's elements.
func elementType(d tensor.DType) string {
	return [...]string{tensor.Bool: "uint8_t", tensor.U8: "uint8_t", tensor.I32: "int32_t", tensor.F32: "float", tensor.BF16: "bf16"}[d]
}
