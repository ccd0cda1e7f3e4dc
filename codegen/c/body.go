package c

import (
	"fmt"
	"strings"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A body prints a loop's instructions, on vectors whose lanes run along one axis. In the C, instruction 3 is v3,
// the launch's arguments are in the struct c, and the position on axis 2 is i2.
//
// Where a method takes n, that is a C expression for the number of lanes in use: "VL", or fewer in a tail.
type body struct {
	*text
	*kernel.Kernel
	lane int // the axis along the lanes; -1 if the loop has none
}

// context prints k_context, a struct of the launch's arguments, and k_prepare, which fills it. It is a local copy,
// so the C compiler knows that no store changes it.
func (b body) context() {
	var fields, values []string
	for i, operand := range b.Operands {
		fields = append(fields, fmt.Sprintf("%s *p%d;", elementType(operand.DType), i))
		values = append(values, fmt.Sprintf("args->operands[%d]", i))
	}
	for i := range b.Scalars {
		fields = append(fields, fmt.Sprintf("i64 s%d;", i))
		values = append(values, fmt.Sprintf("(i64)args->scalars[%d]", i))
	}
	for i, instr := range b.Loop.Body {
		if instr.Op == kernel.Random {
			fields = append(fields, fmt.Sprintf("uint64_t key%d;", i))
			key := fmt.Sprintf("random_key(args->operands[%d], args->scalars[%d])", instr.Operand, instr.Scalar)
			values = append(values, key)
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
// which runs the loop's body on n consecutive results along its last axis, from the given position on each axis.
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
		b.Line("store_%v(%s, %s, 1);", b.storedType(v), address, value)
	case 1:
		b.Line("store_%v(%s, %s, %s);", b.storedType(v), address, value, n)
	default:
		b.Line("scatter_%v(%s, %d, %s, %s);", b.storedType(v), address, stride, value, n)
	}
}

// value is the C expression of an instruction other than a Store or a Reduce.
func (b body) value(i int, n string) string {
	instr := b.Loop.Body[i]
	switch instr.Op {
	case kernel.Load:
		return b.load(instr.View, b.address(instr.View), n)
	case kernel.Gather:
		return b.gather(instr, n)
	case kernel.Scalar:
		return fmt.Sprintf("word_%v((int32_t)c.s%d)", instr.DType, instr.Scalar)
	case kernel.Index, kernel.UpperIndex:
		function := map[kernel.Opcode]string{kernel.Index: "vindex", kernel.UpperIndex: "vupper_index"}[instr.Op]
		stride := b.laneStride(instr.Strides)
		return fmt.Sprintf("%s(c.s%d%s, %d)", function, instr.Scalar, clike.Offset(instr.Strides), stride)
	case kernel.Random:
		upper := "vsplati(0)"
		if len(instr.Args) > 1 {
			upper = fmt.Sprintf("v%d", instr.Args[1])
		}
		return fmt.Sprintf("vuniform(c.key%d, v%d, %s)", i, instr.Args[0], upper)
	case kernel.Apply:
		return b.apply(instr)
	}
	return "product"
}

// gather is a plain load if all lanes have the same index, and otherwise reads lane by lane.
func (b body) gather(instr kernel.Instr, n string) string {
	address, index := b.address(instr.View), instr.Args[0]
	if !b.varies(index, b.lane) {
		return b.load(instr.View, fmt.Sprintf("%s + clamp(v%d[0], %d) * %d", address, index, instr.Size, instr.Step), n)
	}
	return fmt.Sprintf("gather_%v(%s, %d, vclamp(v%d, %d), %d, %s)",
		b.storedType(instr.View), address, b.laneStride(instr.Strides), index, instr.Size, instr.Step, n)
}

func (b body) load(v kernel.View, address, n string) string {
	switch stride := b.laneStride(v.Strides); {
	case b.storedType(v).InBlocks():
		return fmt.Sprintf("load_%v(%s, %d, %s)", b.storedType(v), address, stride, n)
	case stride == 0:
		return fmt.Sprintf("splat_%v(%s)", b.storedType(v), address)
	case stride == 1:
		return fmt.Sprintf("load_%v(%s, %s)", b.storedType(v), address, n)
	default:
		return fmt.Sprintf("strided_%v(%s, %d, %s)", b.storedType(v), address, stride, n)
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
		return fmt.Sprintf("%s(%s)", functionName(instr.Fn, from), strings.Join(args, ", "))
	}
	if from == instr.DType {
		return args[0]
	}
	return fmt.Sprintf("%v_of_%v(%s)", instr.DType, from, args[0])
}

// functionName is the name in elementwise.h of a primitive on a type. All types but f32 are held as 32-bit integers,
// and share their functions.
func functionName(f graph.Fn, d tensor.DType) string {
	switch {
	case vectorType(d) == "vf":
		return f.Name() + "_f32"
	case d == tensor.Bool && (f == graph.Less || f == graph.LessEqual): // true is -1, so it would compare as less
		return f.Name() + "_bool"
	}
	return f.Name() + "_i32"
}

func (b body) storedType(v kernel.View) tensor.DType { return b.Operands[v.Operand].DType }

// address is a pointer, or for a type in blocks, a pointer and a position: see blocks.h.
func (b body) address(v kernel.View) string {
	if operand := b.Operands[v.Operand]; operand.DType.InBlocks() {
		return fmt.Sprintf("c.p%d, %d%s", v.Operand, operand.First, clike.Offset(v.Strides))
	}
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
