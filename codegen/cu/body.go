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

// A body prints a loop's instructions for one thread. The thread takes a run: a few consecutive elements on the lane
// axis, which it loads and stores together where it can. In the source, instruction 3 is v3, which is an array if it
// varies along the run, and the position on axis 2 is i2.
type body struct {
	*writer
	*kernel.Loop
	lane   int          // the axis that runs lie along, or -1 if the loop has no axis
	run    int          // elements
	varies []graph.Axes // by instruction
}

func (w *writer) body(lane, run int) body {
	return body{w, w.k.Loop, lane, run, clike.Variation(w.k.Loop)}
}

// includeFunctions prints what the instructions call.
func (b body) includeFunctions() {
	b.include("elementwise")
	if slices.ContainsFunc(b.Body,
		func(instr kernel.Instr) bool { return instr.Op == kernel.Random || instr.Fn == graph.Mix }) {
		b.include("random")
	}
}

// randomKeys prints the key of each Random, so that it is computed once, outside any loop.
func (b body) randomKeys() {
	for i, instr := range b.Body {
		if instr.Op == kernel.Random {
			b.Line("const u64 key%d = random_key(p%d, s%d);", i, instr.Operand, instr.Scalar)
		}
	}
}

// epilogue prints the loop of a kernel that has a Heavy, as a lambda of that name. Its arguments are a flat position
// in each group of axes, and one run of the product from there on.
func (b body) epilogue(groups ...[]int) {
	b.randomKeys()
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

// counts lists the sizes of some axes. That of the lane axis is divided by unit.
func (b body) counts(axes []int, unit int) tensor.Shape {
	sizes := make(tensor.Shape, len(axes))
	for i, axis := range axes {
		sizes[i] = b.Axes[axis].Size
		if axis == b.lane {
			sizes[i] /= unit
		}
	}
	return sizes
}

// positions declares the position on each of some axes, given a flat index over their counts.
func (b body) positions(number string, axes []int, unit int) {
	var list []string
	for i, position := range unflatten(number, b.counts(axes, unit)) {
		if axes[i] == b.lane && unit > 1 {
			position += fmt.Sprintf(" * %d", unit)
		}
		list = append(list, fmt.Sprintf("i%d = %s", axes[i], position))
	}
	if list != nil {
		b.Line("const Offset %s;", strings.Join(list, ", "))
	}
}

// withOp picks the instructions that have an opcode.
func (b body) withOp(op kernel.Opcode, instrs []int) []int {
	return slices.DeleteFunc(slices.Clone(instrs), func(i int) bool { return b.Body[i].Op != op })
}

// isArray reports whether an instruction has a different value for each element of the run.
func (b body) isArray(i int) bool { return b.run > 1 && b.varies[i].Has(b.lane) }

// element names an instruction's value at element e of the run.
func (b body) element(i int) string {
	if b.isArray(i) {
		return fmt.Sprintf("v%d[e]", i)
	}
	return fmt.Sprintf("v%d", i)
}

// eachIf is the prefix that repeats a statement for each element of the run, or nothing if repeat is false.
func (b body) eachIf(repeat bool) string {
	if repeat {
		return fmt.Sprintf("EACH(e, %d) ", b.run)
	}
	return ""
}

// declaration declares a variable that can hold an instruction's value.
func (b body) declaration(i int, name string) string {
	if b.isArray(i) {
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
		b.Line("%s%s = fn_%s(%[2]s, %[4]s);", b.eachIf(b.isArray(i) || b.run > 1 && b.Axes[b.lane].Reduced),
			b.element(i), instr.Fn.Name(), b.element(instr.Args[0]))
	case b.isArray(i):
		b.Line("%s; %s", b.declaration(i, name), b.assignment(i, name))
	default:
		b.Line("const %s = %s;", b.declaration(i, name), b.value(i))
	}
}

// assignment is a statement that puts an instruction's value in a variable.
func (b body) assignment(i int, name string) string {
	switch {
	case !b.isArray(i):
		return fmt.Sprintf("%s = %s;", name, b.value(i))
	case b.packed(i):
		return fmt.Sprintf("load(%s, %s);", name, b.address(i, false))
	}
	return fmt.Sprintf("%s%s[e] = %s;", b.eachIf(true), name, b.value(i))
}

// packed reports whether an instruction loads or stores its whole run as one vector.
func (b body) packed(i int) bool {
	instr := b.Body[i]
	if instr.Op == kernel.Gather && (b.isArray(instr.Args[0]) || instr.Step%b.run != 0) {
		return false
	}
	return isAccess(instr) && b.packs(instr.View, b.lane, b.run)
}

func isAccess(instr kernel.Instr) bool {
	return instr.Op == kernel.Load || instr.Op == kernel.Gather || instr.Op == kernel.Store
}

// address is where an instruction's run starts, or where its element e is. For a type in blocks, it is a pointer and
// a position: see blocks.cuh.
func (b body) address(i int, ofElement bool) string {
	instr := b.Body[i]
	terms := clike.Offset(instr.Strides)
	if ofElement && instr.Strides[b.lane] != 0 {
		terms += fmt.Sprintf(" + Offset(e) * %d", instr.Strides[b.lane])
	}
	if instr.Op == kernel.Gather {
		terms += fmt.Sprintf(" + Offset(clamp_index(%s, %d)) * %d", b.element(instr.Args[0]), instr.Size, instr.Step)
	}
	if operand := b.k.Operands[instr.Operand]; operand.DType.InBlocks() {
		return fmt.Sprintf("p%d, Offset(%d)%s", instr.Operand, operand.First, terms)
	}
	if terms == "" {
		return fmt.Sprintf("p%d", instr.Operand)
	}
	return fmt.Sprintf("p%d + (%s)", instr.Operand, strings.TrimPrefix(terms, " + "))
}

// value is the expression of an instruction other than a Store or a Reduce, at element e of the run.
func (b body) value(i int) string {
	instr := b.Body[i]
	switch instr.Op {
	case kernel.Load, kernel.Gather:
		return fmt.Sprintf("read(%s)", b.address(i, b.isArray(i)))
	case kernel.Scalar:
		if instr.DType == tensor.F32 {
			return fmt.Sprintf("__uint_as_float(u32(s%d))", instr.Scalar)
		}
		return fmt.Sprintf("%s(u32(s%d))", cType(instr.DType), instr.Scalar)
	case kernel.Index:
		return fmt.Sprintf("int(%s)", b.index(i, "u32"))
	case kernel.UpperIndex:
		return fmt.Sprintf("int((%s) >> 32)", b.index(i, "u64"))
	case kernel.Random:
		return fmt.Sprintf("uniform(key%d, %s)", i, strings.Join(b.arguments(instr), ", "))
	case kernel.Apply:
		return b.apply(instr)
	}
	if b.isArray(i) {
		return "product[e]"
	}
	return "product[0]"
}

// index is the sum of an Index or an UpperIndex, in an unsigned type.
func (b body) index(i int, unsigned string) string {
	instr := b.Body[i]
	sum := fmt.Sprintf("%s(s%d)", unsigned, instr.Scalar)
	for axis, stride := range instr.Strides {
		position := fmt.Sprint("i", axis)
		if axis == b.lane && b.isArray(i) {
			position += " + e"
		}
		if stride != 0 {
			sum += fmt.Sprintf(" + %s(%s) * %[1]s(%[3]d)", unsigned, position, stride)
		}
	}
	return sum
}

func (b body) arguments(instr kernel.Instr) []string {
	args := make([]string, len(instr.Args))
	for i, arg := range instr.Args {
		args[i] = b.element(arg)
	}
	return args
}

func (b body) apply(instr kernel.Instr) string {
	args := b.arguments(instr)
	switch {
	case instr.Fn != graph.Cast:
		return fmt.Sprintf("fn_%s(%s)", instr.Fn.Name(), strings.Join(args, ", "))
	case b.Body[instr.Args[0]].DType == tensor.F32 && (instr.DType == tensor.I32 || instr.DType == tensor.U8):
		return fmt.Sprintf("%s(whole_part(%s))", cType(instr.DType), args[0])
	}
	return fmt.Sprintf("%s(%s)", cType(instr.DType), args[0])
}

func (b body) store(i int) {
	instr, guard := b.Body[i], b.storeGuard(i)
	value := instr.Args[0]
	alongRun := b.run > 1 && instr.Strides[b.lane] != 0
	switch {
	case !alongRun || !b.packed(i):
		b.Line("%s%swrite(%s, %s);", guard, b.eachIf(alongRun), b.address(i, alongRun), b.element(value))
	case b.isArray(value):
		b.Line("%sstore(%s, v%d);", guard, b.address(i, false), value)
	default:
		copies := slices.Repeat([]string{b.element(value)}, b.run)
		b.Line("%sstore(%s, {%s});", guard, b.address(i, false), strings.Join(copies, ", "))
	}
}

// storeGuard is the prefix that runs a store only at position 0 of each axis along which its address does not change.
// Otherwise several threads would write the same memory.
func (b body) storeGuard(i int) (guard string) {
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
