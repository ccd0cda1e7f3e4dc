package eval

// A block whose source has `lengths` is evaluated once more for each length below the declared one.

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/lang"
)

// maxLengths limits a source's `lengths`, since each is compiled as a block is.
const maxLengths = 16

func (e *evaluator) lengthsOf(arg *argument) (lengths []int) {
	for _, item := range e.leaves(arg.value) {
		lengths = append(lengths, arg.with(item).size())
	}
	slices.Sort(lengths)
	if lengths = slices.Compact(lengths); len(lengths) == 0 || len(lengths) > maxLengths {
		panic(arg.mustBe("a list of from 1 to " + plural(maxLengths, "int")))
	}
	return lengths
}

// buildShorter returns a block's variants for the shorter lengths. It must have those for the declared length.
func (e *evaluator) buildShorter(s *lang.Block, b *program.Block) (variants []*program.Variant) {
	if b.Source == nil || b.Source.Lengths == nil {
		return nil
	}
	padded := slices.IndexFunc(b.Main().Inputs, b.IsPadded)
	if padded < 0 {
		return nil
	}
	field, lengths := b.Main().Inputs[padded], b.Source.Lengths
	if longest := lengths[len(lengths)-1]; longest > field.Shape[1] {
		panic(diag.Errorf(field.Span, "input %s is %v, which cannot hold the source's length of %d",
			field.Name, field.Type, longest).
			WithNote(b.Source.Span, "the source is made here").WithHelp("declare the inputs with the longest length"))
	}
	for _, length := range slices.Backward(lengths) {
		if length < field.Shape[1] {
			variants = append(variants, e.buildForLength(s, b, length)...)
		}
	}
	return variants
}

func (e *evaluator) buildForLength(s *lang.Block, b *program.Block, length int) []*program.Variant {
	defer func() {
		mistake := recover()
		if d, ok := mistake.(*diag.Diagnostic); ok {
			mistake = d.WithNote(b.Source.Span, "this is for the length %d; take a length from `x.shape[1]`", length)
		}
		if mistake != nil {
			panic(mistake)
		}
	}()
	return e.buildAgain(s, b, batchShape{length: length})
}

// buildAgain builds a block for other inputs. Its graphs add to the same sums of gradients as the first ones, so that
// the batches of one update may differ in shape.
func (e *evaluator) buildAgain(s *lang.Block, b *program.Block, shape batchShape) []*program.Variant {
	sums, before := e.program.VarsOf(graph.Accumulator), len(e.variables)
	variants := e.buildBlock(s, b, shape)
	shared := map[*graph.Var]*graph.Var{}
	for i, v := range e.variables[before:] {
		isSum := i < len(sums) && v.Kind == graph.Accumulator
		if !isSum || v.Origin.Span != sums[i].Origin.Span || !v.Equal(sums[i].Type) {
			panic(diag.Errorf(b.Span, "this block must train the same parameters at every length"))
		}
		shared[v.Var] = sums[i]
	}
	e.variables, e.program.Vars = e.variables[:before], e.program.Vars[:before]
	for _, variant := range variants {
		for _, n := range variant.Nodes() {
			if sum := shared[graph.VarOf(n)]; sum != nil && graph.Is[graph.Read](n) {
				n.Op = graph.Read{Var: sum}
			} else if sum != nil {
				n.Op = graph.Assign{Var: sum}
			}
		}
	}
	return variants
}
