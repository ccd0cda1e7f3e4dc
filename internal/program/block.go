package program

import (
	"fmt"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// A Block is a train or an eval block.
type Block struct {
	Name       string
	Span       diag.Span
	Source     *Source // nil: random inputs
	Steps      int     // in an eval block, 0 means one pass over the source (or once, without inputs)
	Every      int     // 0: only after the last training step
	Accumulate int     // the batches of one update, at least 1
	Keep       *Keep   // nil unless the run keeps the weights of this eval block's best evaluation

	// Variants are the graphs that a batch may run. They differ in their role, or in their inputs' shapes.
	Variants []*Variant
}

// A Keep says which evaluation of a block is the best.
type Keep struct {
	Report   string
	Max      bool // more is better
	Patience int  // training ends after so many evaluations in a row that are not the best; 0 for never
	Span     diag.Span
}

// A Variant is a block's graph for one kind of batch.
type Variant struct {
	*graph.Graph
	Role Role
	// Length is what its rows are padded to, if that is one of the source's Lengths below the declared one; else 0.
	Length int
	// Alternative numbers the exports that `pytorch.on_examples` was given, from 0.
	Alternative int
	// Tokenizers has one for each of the graph's Text results: the path of a tokenizer.json, or "" for bytes.
	Tokenizers []string
	// Prints computes what its `print`s show, and runs just before it. It is nil if there are none.
	Prints *Variant
}

// A Role says which batches a variant is for.
type Role int

// The roles.
const (
	// Full does all that the block says, the update included.
	Full Role = iota
	// Accumulating only adds to the sums of gradients. It is for each batch of an update but the last.
	Accumulating
	// Short is for an evaluation's last batch, of fewer rows. That size is not known until the data is
	// open, so this variant must fit in the arena that the others have set.
	Short
	// Printing is the role of another variant's Prints, unless that one is Short.
	Printing
)

var roleSuffixes = [...]string{Full: "", Accumulating: " (batches before the update)", Short: " (short last batch)"}

// NameOf tells a variant from the block's others.
func (b *Block) NameOf(v *Variant) string {
	if shown := b.shownBy(v); shown != nil {
		return b.NameOf(shown) + " (print)"
	}
	if v.Alternative > 0 {
		return fmt.Sprintf("%s, variant %d%s", b.Name, v.Alternative+1, roleSuffixes[v.Role])
	}
	if v.Length > 0 {
		return fmt.Sprintf("%s at length %d%s", b.Name, v.Length, roleSuffixes[v.Role])
	}
	return b.Name + roleSuffixes[v.Role]
}

// IsPadded reports whether an input's second axis is the length to which the block's source pads its rows.
func (b *Block) IsPadded(f graph.Field) bool {
	return b.Source != nil && b.Source.HasLength(f.Name) && len(f.Shape) > 1
}

// FullVariants lists the variants that do all that the block says: Main, and one for each shorter length.
func (b *Block) FullVariants() []*Variant {
	return slices.DeleteFunc(slices.Clone(b.Variants), func(v *Variant) bool { return v.Role != Full })
}

// VariantOf returns the variant that has a graph, or nil.
func (b *Block) VariantOf(g *graph.Graph) *Variant {
	return b.find(func(v *Variant) bool { return v.Graph == g })
}

// Main is the variant for the block as it was written.
func (b *Block) Main() *Variant { return b.InRole(Full) }

// InRole returns the first variant that has a role, or nil.
func (b *Block) InRole(role Role) *Variant {
	return b.find(func(v *Variant) bool { return v.Role == role })
}

// For returns the variant to run for a batch, or nil. The batch is at the given position in its update or
// evaluation, and takes reports whether a graph's inputs fit it.
func (b *Block) For(position int, takes func(*graph.Graph) bool) *Variant {
	accumulates := position%b.Accumulate < b.Accumulate-1
	return b.find(func(v *Variant) bool { return (v.Role == Accumulating) == accumulates && takes(v.Graph) })
}

func (b *Block) find(matches func(*Variant) bool) *Variant {
	if i := slices.IndexFunc(b.Variants, matches); i >= 0 {
		return b.Variants[i]
	}
	return nil
}

// Runs is how often a variant runs in a usual step, or for a usual batch of an eval block.
func (b *Block) Runs(v *Variant) int { return b.RunsAt(v, 0) }

// RunsAt is Runs for batches that all have some Length.
func (b *Block) RunsAt(v *Variant, length int) int {
	switch {
	case v.Length != length || v.Role == Short || v.Alternative > 0:
		return 0
	case v.Role == Printing:
		return b.RunsAt(b.shownBy(v), length)
	case v.Role == Accumulating:
		return b.Accumulate - 1
	}
	return 1
}
