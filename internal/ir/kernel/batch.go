package kernel

import (
	"fmt"
	"slices"
)

// A Batch runs one small loop on several sets of operands, in a single launch. The sets follow each
// other in the kernel's operands, and share its scalars. No set reads what another writes, and no
// two write the same element.
type Batch struct {
	Of   *Kernel
	Sets int
}

// NewBatch returns the kernel that runs a loop on the given number of sets of operands.
func NewBatch(loop *Kernel, sets int) *Kernel {
	return &Kernel{Operands: slices.Repeat(loop.Operands, sets), Scalars: loop.Scalars, Heavy: &Batch{loop, sets}}
}

// Name implements Heavy.
func (b *Batch) Name() string { return fmt.Sprintf("%s_x%d", b.Of.Name(), b.Sets) }

// Kind implements Heavy.
func (*Batch) Kind() string { return "batch" }

// Sizes implements Heavy.
func (b *Batch) Sizes() string { return b.Of.Sizes() }

// FLOPs implements Heavy.
func (b *Batch) FLOPs() float64 { return float64(b.Sets) * b.Of.FLOPs() }
