package cu

import (
	"fmt"
	"slices"
	"strings"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A body prints a loop's instructions for one thread, which takes a run of neighbours on the lane
// axis. Instruction 3 becomes v3, an array if it varies along the run. The position on axis 2 is i2.
type body struct {
	*writer
	*kernel.Loop
	lane, run int // lane is -1 if the loop has no axis
	varies    []graph.Axes
}

func (w *writer) body(lane, run int) body {
	return body{w, w.k.Loop, lane, run, clike.Variation(w.k.Loop)}
}

// includeFunctions prints what the instructions call.
func (b body) includeFunctions() {
	b.include("elementwise")
	if slices.ContainsFunc(b.Body, func(instr kernel.Instr) bool { return instr.Op == kernel.Random }) {
		b.include("random")
	}
}

// keys prints the key of each Random, which is worth making only once.
func (b body) keys() {
	for i, instr := range b.Body {
		if instr.Op == kernel.Random {
			b.Line("const u64 key%d = random_key(p%d, s%d);", i, instr.Operand, instr.Scalar)
		}
	}
}

// epilogue prints the loop of a kernel that has a Heavy, as a lambda of that name. It takes a position
// in each group of axes, and the product's run from there on.
func (b body) epilogue(groups ...[]int) {
	b.keys()
	parameters := ""
	for i := range groups {
		parameters += fmt.Sprintf("Count at%d, ", i)
	}
	b.Line("auto epilogue = [=](%sconst float (&product)[%d]) {", parameters, b.run)
	for i, axes := range groups {
		b.positions(fmt.Sprintf("at%d", i), axes, 1)
	}
	for _, i := range b.Sections()[0].Row {
		b.instr(i)
	}
	b.Line("};")
}

// counts lists the sizes of axes, that of the lane axis in units of so many elements.
func (b body) counts(axes []int, unit int) tensor.Shape {
	sizes := make(tensor.Shape, len(axes))
	for i, axis := range axes {
		if sizes[i] = b.Axes[axis].Size; axis == b.lane {
			sizes[i] /= unit
		}
	}
	return sizes
}

// positions declares the position on each of some axes, from a number that runs through their counts.
func (b body) positions(number string, axes []int, unit int) {
	var list []string
	for i, position := range digits(number, b.counts(axes, unit)) {
		if axes[i] == b.lane && unit > 1 {
			position += fmt.Sprintf(" * %d", unit)
		}
		list = append(list, fmt.Sprintf("i%d = %s", axes[i], position))
	}
	if list != nil {
		b.Line("const Offset %s;", strings.Join(list, ", "))
	}
}

// only picks the instructions with an opcode.
func (b body) only(op kernel.Opcode, instrs []int) []int {
	return slices.DeleteFunc(slices.Clone(instrs), func(i int) bool { return b.Body[i].Op != op })
}

func (b body) wide(i int) bool { return b.run > 1 && b.varies[i].Has(b.lane) }

// element names an instruction's value at place e of the run.
func (b body) element(i int) string {
	if b.wide(i) {
		return fmt.Sprintf("v%d[e]", i)
	}
	return fmt.Sprintf("v%d", i)
}

// eachIf starts a statement that is repeated along the run, if it is wide.
func (b body) eachIf(wide bool) string {
	if wide {
		return fmt.Sprintf("EACH(e, %d) ", b.run)
	}
	return ""
}

// declaration gives a name the type of an instruction's value.
func (b body) declaration(i int, name string) string {
	if b.wide(i) {
		name += fmt.Sprintf("[%d]", b.run)
	}
	return cType(b.Body[i].DType.Computed()) + " " + name
}

// instr prints an instruction. A Reduce adds to a value that is already declared.
func (b body) instr(i int) {
	instr, name := b.Body[i], fmt.Sprintf("v%d", i)
	switch {
	case instr.Op == kernel.Store:
		b.store(i)
	case instr.Op == kernel.Reduce:
		b.Line("%s%s = fn_%s(%[2]s, %[4]s);", b.eachIf(b.wide(i) || b.run > 1 && b.Axes[b.lane].Reduced),
			b.element(i), instr.Fn.Name(), b.element(instr.Args[0]))
	case b.wide(i):
		b.Line("%s; %s", b.declaration(i, name), b.assignment(i, name))
	default:
		b.Line("const %s = %s;", b.declaration(i, name), b.value(i))
	}
}

// assignment is a statement that puts an instruction's value in a variable.
func (b body) assignment(i int, name string) string {
	switch {
	case !b.wide(i):
		return fmt.Sprintf("%s = %s;", name, b.value(i))
	case b.packed(i):
		return fmt.Sprintf("load(%s, %s);", name, b.address(i, false))
	}
	return fmt.Sprintf("%s%s[e] = %s;", b.eachIf(true), name, b.value(i))
}

// packed reports whether an instruction moves its run at once.
func (b body) packed(i int) bool {
	instr := b.Body[i]
	if instr.Op == kernel.Gather && (b.wide(instr.Args[0]) || instr.Step%b.run != 0) {
		return false
	}
	return accesses(instr) && b.packs(instr.View, b.lane, b.run)
}

func accesses(instr kernel.Instr) bool {
	return instr.Op == kernel.Load || instr.Op == kernel.Gather || instr.Op == kernel.Store
}

// address is where an instruction's run starts, or where its element e is.
func (b body) address(i int, ofElement bool) string {
	instr := b.Body[i]
	terms := clike.Offset(instr.Strides)
	if ofElement && instr.Strides[b.lane] != 0 {
		terms += fmt.Sprintf(" + Offset(e) * %d", instr.Strides[b.lane])
	}
	if instr.Op == kernel.Gather {
		terms += fmt.Sprintf(" + Offset(clamp_index(%s, %d)) * %d", b.element(instr.Args[0]), instr.Size, instr.Step)
	}
	if terms == "" {
		return fmt.Sprintf("p%d", instr.Operand)
	}
	return fmt.Sprintf("p%d + (%s)", instr.Operand, strings.TrimPrefix(terms, " + "))
}

func (b body) value(i int) string {
	instr := b.Body[i]
	switch instr.Op {
	case kernel.Load, kernel.Gather:
		return fmt.Sprintf("read(%s)", b.address(i, b.wide(i)))
	case kernel.Scalar:
		if instr.DType == tensor.F32 {
			return fmt.Sprintf("__uint_as_float(u32(s%d))", instr.Scalar)
		}
		return fmt.Sprintf("%s(u32(s%d))", cType(instr.DType), instr.Scalar)
	case kernel.Index:
		sum := fmt.Sprintf("u32(s%d)", instr.Scalar)
		for axis, stride := range instr.Strides {
			if stride != 0 && axis == b.lane && b.wide(i) {
				sum += fmt.Sprintf(" + u32(i%d + e) * %du", axis, uint32(stride))
			} else if stride != 0 {
				sum += fmt.Sprintf(" + u32(i%d) * %du", axis, uint32(stride))
			}
		}
		return "int(" + sum + ")"
	case kernel.Random:
		return fmt.Sprintf("uniform(key%d, %s)", i, b.element(instr.Args[0]))
	case kernel.Apply:
		return b.apply(instr)
	}
	if b.wide(i) {
		return "product[e]"
	}
	return "product[0]"
}

func (b body) apply(instr kernel.Instr) string {
	args := make([]string, len(instr.Args))
	for i, arg := range instr.Args {
		args[i] = b.element(arg)
	}
	switch {
	case instr.Fn != graph.Cast:
		return fmt.Sprintf("fn_%s(%s)", instr.Fn.Name(), strings.Join(args, ", "))
	case b.Body[instr.Args[0]].DType == tensor.F32 && (instr.DType == tensor.I32 || instr.DType == tensor.U8):
		return fmt.Sprintf("%s(whole_part(%s))", cType(instr.DType), args[0])
	}
	return fmt.Sprintf("%s(%s)", cType(instr.DType), args[0])
}

func (b body) store(i int) {
	instr := b.Body[i]
	value := instr.Args[0]
	wide := b.run > 1 && instr.Strides[b.lane] != 0
	switch {
	case !wide || !b.packed(i):
		b.Line("%s%swrite(%s, %s);", b.once(i), b.eachIf(wide), b.address(i, wide), b.element(value))
	case b.wide(value):
		b.Line("%sstore(%s, v%d);", b.once(i), b.address(i, false), value)
	default:
		b.Line("%sstore(%s, {%s});", b.once(i), b.address(i, false), strings.Join(slices.Repeat([]string{b.element(value)}, b.run), ", "))
	}
}

// once keeps threads from writing the same memory, where a store does not move along some axis.
func (b body) once(i int) (guard string) {
	inSweep := false
	for axis, a := range b.Axes {
		inSweep = inSweep || a.Reduced && b.varies[i].Has(axis)
	}
	for axis, a := range b.Axes {
		if b.Body[i].Strides[axis] == 0 && a.Size > 1 && (inSweep || !a.Reduced) {
			guard += fmt.Sprintf("if (i%d == 0) ", axis)
		}
	}
	return guard
}

// denseAxis is the axis along which the most bytes lie side by side, or -1 if there is no axis. Unless
// `but` is -1, it is another than that, and only the accesses that jump along `but` count.
func (w *writer) denseAxis(but int) int {
	lane, bytes := -1, 0
	for axis, a := range w.k.Loop.Axes {
		dense := 0
		for _, instr := range w.k.Loop.Body {
			if accesses(instr) && isUnit(instr.Strides[axis]) && (but < 0 || jumps(instr.Strides[but])) {
				operand := w.k.Operands[instr.Operand]
				dense += min(operand.High-operand.Low, w.k.Loop.Points()) * operand.DType.Size()
			}
		}
		if axis != but && (lane < 0 || dense >= bytes && a.Size > 1) {
			lane, bytes = axis, dense
		}
	}
	return lane
}

// jumps reports whether a stride skips memory.
func jumps(stride int) bool { return stride != 0 && !isUnit(stride) }

func isUnit(stride int) bool { return stride == 1 || stride == -1 }

// fullRun is how many of the kernel's narrowest floats one instruction moves.
func (w *writer) fullRun() int {
	if slices.ContainsFunc(w.k.Operands, func(o kernel.Operand) bool { return o.DType == tensor.BF16 }) {
		return packBytes / tensor.BF16.Size()
	}
	return packBytes / tensor.F32.Size()
}

// widest returns a body with the longest run, up to a limit, that most accesses can move at once.
// A run divides the given length.
func (w *writer) widest(lane, length, limit int) body {
	b := w.body(lane, min(limit, w.fullRun()))
	for ; b.run > 1; b.run /= 2 {
		votes := 0
		for i, instr := range b.Body {
			if accesses(instr) && lane >= 0 && b.packed(i) {
				votes++
			} else if accesses(instr) && lane >= 0 && b.wide(i) {
				votes--
			}
		}
		if length%b.run == 0 && votes > 0 {
			break
		}
	}
	return b
}
