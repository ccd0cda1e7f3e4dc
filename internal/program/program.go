// Package program is what a front end gives the rest of tc: variables, a graph for each thing that can
// run, and where their first values and their data come from. It opens no file.
package program

import (
	"regexp"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// A Program is what remains of a .tl file once its compile-time part has run.
type Program struct {
	Files     []*diag.File // the user's sources, the main one first
	Documents []*diag.File // that read_json has read; and each export from PyTorch, with a checksum for its text
	Traced    []*diag.File // the Python files that those exports quote
	Consts    []Setting
	Vars      []*graph.Var // in creation order; a device knows a variable by its position here

	whole *Program // of which it is the part that Only returns, or nil

	// Shares maps each variable that needs no memory of its own to the one whose memory it has: see Share.
	Shares map[*graph.Var]*graph.Var

	// A run starts by filling the variables of Loads, then runs Init, then applies --weights, then
	// runs InitOptimizers.
	Init, InitOptimizers *graph.Graph
	Loads                []*Load

	Train *Block // may be nil
	Evals []*Block

	// Ranks is how many processes share each update; 0 means 1. With several and a train block,
	// the host writes each one's number into Rank before anything runs.
	Ranks int
	Rank  *graph.Var
}

// A Setting is a const, with the value that it took.
type Setting struct {
	Name, Value string
	IsInt       bool
	Span        diag.Span
}

// A Load is one call of `load`. Every tensor of the file must be some variable's, or ignored.
type Load struct {
	Path    string // resolved against the .tl file or the working directory
	Prefix  string
	Names   map[*graph.Var]string // of the file's tensor for each variable that it fills
	Ignore  []string              // globs on the file's names
	Renames []Rename              // of the file's names, in turn, before they are compared with Names
	Span    diag.Span

	IsExport bool // it is a `pytorch.model`, and the file is that archive

	// Members names every variable of the model as Names would, those that the file does not fill included.
	Members  map[*graph.Var]string
	Adapters []Adapter
}

// An Adapter is a layer that computes with Weight + Alpha / rank * B @ A, as LoRA does.
type Adapter struct {
	Weight, A, B   *graph.Var
	Alpha, Dropout float64
	Transposed     bool // Weight is [in, out]
}

// A Rename replaces each match of a pattern in a name. To may have $1 for the pattern's first group.
type Rename struct {
	Pattern *regexp.Regexp
	To      string
}

// NameFor is what the program calls a tensor of the file.
func (l *Load) NameFor(stored string) string {
	for _, r := range l.Renames {
		stored = r.Pattern.ReplaceAllString(stored, r.To)
	}
	return stored
}

// A Routine is one of a program's graphs. A device knows it by its position in Routines.
type Routine struct {
	Name  string
	Block *Block // nil for an initialisation
	*Variant
}

// Routines lists all that the program can run: its initialisations, and then each block's variants.
func (p *Program) Routines() []Routine {
	routines := []Routine{
		{Name: "initialisation", Variant: &Variant{Graph: p.Init}},
		{Name: "optimizers' initialisation", Variant: &Variant{Graph: p.InitOptimizers}},
	}
	for _, b := range p.Blocks() {
		for _, v := range b.Variants {
			name := b.NameOf(v)
			if name == routines[0].Name {
				name = "block " + name
			}
			routines = append(routines, Routine{name, b, v})
			if v.Prints != nil {
				routines = append(routines, Routine{b.NameOf(v.Prints), b, v.Prints})
			}
		}
	}
	return slices.DeleteFunc(routines, func(r Routine) bool { return r.Graph == nil })
}

// Graphs lists the graph of each routine.
func (p *Program) Graphs() (graphs []*graph.Graph) {
	for _, r := range p.Routines() {
		graphs = append(graphs, r.Graph)
	}
	return graphs
}

// Blocks lists the train block, if there is one, and then the eval blocks.
func (p *Program) Blocks() []*Block {
	if p.Train == nil {
		return p.Evals
	}
	return append([]*Block{p.Train}, p.Evals...)
}

// Keeper is the eval block that has a Keep, or nil.
func (p *Program) Keeper() *Block {
	if i := slices.IndexFunc(p.Evals, func(b *Block) bool { return b.Keep != nil }); i >= 0 {
		return p.Evals[i]
	}
	return nil
}

// Inputs lists the paths of the data, weights, tokenizers and JSON files that the program reads.
func (p *Program) Inputs() (paths []string) {
	for _, file := range p.Documents {
		paths = append(paths, file.Name)
	}
	for _, load := range p.Loads {
		paths = append(paths, load.Path)
	}
	for _, block := range p.Blocks() {
		if s := block.Source; s != nil {
			paths = append(paths, s.Path, s.Labels, s.Tokenizer)
		}
		paths = append(paths, block.Main().Tokenizers...)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// VarNumbers gives each variable's position.
func (p *Program) VarNumbers() map[*graph.Var]int {
	numbers := make(map[*graph.Var]int, len(p.Vars))
	for i, v := range p.Vars {
		numbers[v] = i
	}
	return numbers
}

// VarsOf lists the variables of some kinds.
func (p *Program) VarsOf(kinds ...graph.VarKind) []*graph.Var {
	return slices.DeleteFunc(slices.Clone(p.Vars), func(v *graph.Var) bool { return !slices.Contains(kinds, v.Kind) })
}

// OwnVars are the variables of which each rank may have a different value: those that a block changes, but not
// through an optimizer.
func (p *Program) OwnVars() map[*graph.Var]bool {
	own := map[*graph.Var]bool{}
	for _, block := range p.Blocks() {
		for _, n := range block.Main().Assigns {
			if v := graph.VarOf(n); v.Kind != graph.OptimizerState && v.Use != graph.Trained {
				own[v] = true
			}
		}
	}
	return own
}
