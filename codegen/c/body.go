package c

import (
	"fmt"
	"strings"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A body prints a loop's instructions, on vectors whose lanes run along one axis. Instruction 3
// becomes v3; it reads its arguments from the struct c, and its position on axis 2 from i2.
type body struct {
	*text
	*kernel.Kernel
	lane int // the axis; -1 if the loop has none
}

// context prints k_context, a copy of a launch's arguments that no store can change, and
// k_prepare, which fills it.
func (b body) context() {
	var fields, values []string
	for i, operand := range b.Operands {
		fields = append(fields, fmt.Sprintf("%s *p%d;", elementType(operand.DType), i))
		values = append(values, fmt.Sprintf("args->operands[%d]", i))
	}
	for i := range b.Scalars {
		fields = append(fields, fmt.Sprintf("int32_t s%d;", i))
		values = append(values, fmt.Sprintf("(int32_t)args->scalars[%d]", i))
	}
	for i, instr := range b.Loop.Body {
		if instr.Op == kernel.Random {
			fields = append(fields, fmt.Sprintf("uint64_t key%d;", i))
			values = append(values, fmt.Sprintf("random_key(args->operands[%d], args->scalars[%d])", instr.Operand, instr.Scalar))
		}
	}
	b.Line("typedef struct { %s } k_context;", strings.Join(fields, " "))
	b.Line("INLINE k_context k_prepare(const tc_args *args) {")
	b.Line("return (k_context){%s};", strings.Join(values, ", "))
	b.Line("}")
}

// epilogue prints the loop of a kernel that has a Heavy, as k_context, k_prepare and
//
//	void k_finish(k_context c, i64 i0, ..., vf product, int n)
//
// which finishes n neighbours on the loop's last axis, from the given position on each axis.
func (t *text) epilogue(k *kernel.Kernel) {
	b := body{t, k, len(k.Loop.Axes) - 1}
	b.context()
	positions := ""
	for axis := range k.Loop.Axes {
		positions += fmt.Sprintf("i64 i%d, ", axis)
	}
	b.Line("INLINE void k_finish(k_context c, %svf product, int n) {", positions)
	for _, i := range k.Loop.Sections()[0].Row {
		b.instr(i, "n")
	}
	b.Line("}")
}

func vectorType(d tensor.DType) string {
	if d.Computed() == tensor.F32 {
		return "vf"
	}
	return "vi"
}

// instr prints an instruction other than a Reduce, for n lanes.
func (b body) instr(i int, n string) {
	instr := b.Loop.Body[i]
	if instr.Op != kernel.Store {
		b.Line("%s v%d = %s;", vectorType(instr.DType), i, b.value(i, n))
		return
	}
	b.store(instr.View, b.address(instr.View), fmt.Sprintf("v%d", instr.Args[0]), n)
}

func (b body) store(v kernel.View, address, value, n string) {
	switch stride := b.laneStride(v.Strides); stride {
	case 0:
		b.Line("store_%v(%s, %s, 1);", b.stored(v), address, value)
	case 1:
		b.Line("store_%v(%s, %s, %s);", b.stored(v), address, value, n)
	default:
		b.Line("scatter_%v(%s, %d, %s, %s);", b.stored(v), address, stride, value, n)
	}
}

func (b body) value(i int, n string) string {
	instr := b.Loop.Body[i]
	stride := b.laneStride(instr.Strides)
	switch instr.Op {
	case kernel.Load:
		return b.load(instr.View, b.address(instr.View), n)
	case kernel.Gather:
		if !b.varies(instr.Args[0], b.lane) {
			return b.load(instr.View, fmt.Sprintf("%s + clamp(v%d[0], %d) * %d", b.address(instr.View), instr.Args[0], instr.Size, instr.Step), n)
		}
		return fmt.Sprintf("gather_%v(%s, %d, vclamp(v%d, %d), %d, %s)", b.stored(instr.View), b.address(instr.View), stride, instr.Args[0], instr.Size, instr.Step, n)
	case kernel.Scalar:
		return fmt.Sprintf("word_%v(c.s%d)", instr.DType, instr.Scalar)
	case kernel.Index:
		return fmt.Sprintf("vindex(c.s%d%s, %d)", instr.Scalar, clike.Offset(instr.Strides), stride)
	case kernel.Random:
		return fmt.Sprintf("vuniform(c.key%d, v%d)", i, instr.Args[0])
	case kernel.Apply:
		return b.apply(instr)
	}
	return "product"
}

func (b body) load(v kernel.View, address, n string) string {
	switch stride := b.laneStride(v.Strides); stride {
	case 0:
		return fmt.Sprintf("splat_%v(%s)", b.stored(v), address)
	case 1:
		return fmt.Sprintf("load_%v(%s, %s)", b.stored(v), address, n)
	default:
		return fmt.Sprintf("strided_%v(%s, %d, %s)", b.stored(v), address, stride, n)
	}
}

// apply calls the function of elementwise.h that is named for the primitive and its operands' type.
func (b body) apply(instr kernel.Instr) string {
	args := make([]string, len(instr.Args))
	for i, arg := range instr.Args {
		args[i] = fmt.Sprintf("v%d", arg)
	}
	from := b.Loop.Body[instr.Args[len(args)-1]].DType
	if instr.Fn != graph.Cast {
		return fmt.Sprintf("%s(%s)", function(instr.Fn, from), strings.Join(args, ", "))
	}
	if from == instr.DType {
		return args[0]
	}
	return fmt.Sprintf("%v_of_%v(%s)", instr.DType, from, args[0])
}

// function names a primitive on a type. All types but f32 are 32-bit lanes, and share their functions.
func function(f graph.Fn, d tensor.DType) string {
	switch {
	case vectorType(d) == "vf":
		return f.Name() + "_f32"
	case d == tensor.Bool && (f == graph.Less || f == graph.LessEqual): // true is -1
		return f.Name() + "_bool"
	}
	return f.Name() + "_i32"
}

func (b body) stored(v kernel.View) tensor.DType { return b.Operands[v.Operand].DType }

func (b body) address(v kernel.View) string {
	return fmt.Sprintf("c.p%d%s", v.Operand, clike.Offset(v.Strides))
}

func (b body) laneStride(strides []int) int {
	if b.lane < 0 || len(strides) == 0 {
		return 0
	}
	return strides[b.lane]
}

// varies reports whether an instruction's value changes along an axis.
func (b body) varies(i, axis int) bool { return axis >= 0 && clike.Variation(b.Loop)[i].Has(axis) }
