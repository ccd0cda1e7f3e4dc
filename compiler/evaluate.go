package compiler

import (
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// Evaluate is Load with the result that the first release had, in which a block has three named graphs in place
// of a list of variants. It remains for programs written against that release.
func Evaluate(path string, source Source) (*Program, []*diag.Diagnostic, error) {
	p, warnings, err := Load(path, source, nil)
	if err != nil {
		return nil, warnings, err
	}
	evaluated := &Program{Program: p, Train: blockOf(p.Train)}
	for _, b := range p.Evals {
		evaluated.Evals = append(evaluated.Evals, blockOf(b))
	}
	return evaluated, warnings, nil
}

// A Program is what Evaluate returns.
type Program struct {
	*program.Program
	Train *Block // may be nil
	Evals []*Block
}

// A Block has the first of its variants in each role. Early and Short may be nil.
type Block struct {
	*program.Block
	Early, Main, Short *graph.Graph
}

// Blocks lists the train block, if there is one, and then the eval blocks.
func (p *Program) Blocks() []*Block {
	if p.Train == nil {
		return p.Evals
	}
	return append([]*Block{p.Train}, p.Evals...)
}

func blockOf(b *program.Block) *Block {
	if b == nil {
		return nil
	}
	graphOf := func(role program.Role) *graph.Graph {
		if v := b.InRole(role); v != nil {
			return v.Graph
		}
		return nil
	}
	return &Block{b, graphOf(program.Accumulating), graphOf(program.Full), graphOf(program.Short)}
}
