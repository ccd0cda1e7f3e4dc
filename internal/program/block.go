package program

import (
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
	// Tokenizers has one for each of the graph's Text results: the path of a tokenizer.json, or "" for bytes.
	Tokenizers []string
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
)

var roleSuffixes = [...]string{Full: "", Accumulating: " (batches before the update)", Short: " (short last batch)"}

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
func (b *Block) Runs(v *Variant) int {
	switch {
	case v == b.Main():
		return 1
	case v == b.InRole(Accumulating):
		return b.Accumulate - 1
	}
	return 0
}
