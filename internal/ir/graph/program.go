package graph

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/tensor"
)

// A Program is everything that a .tl file says, once its compile-time part has run.
type Program struct {
	Files  []*diag.File // the user's sources, the main one first
	Consts []Setting
	Vars   []*Var // in creation order

	// A run starts by filling the variables that have a Load, then runs Init, then applies
	// --weights, then runs InitOptimizers.
	Init, InitOptimizers *Graph
	Loads                []*Load

	Train *Block // may be nil
	Evals []*Block

	// Ranks is how many processes share each update; 0 means 1. With several and a train block,
	// the host writes each one's number into Rank before anything runs.
	Ranks int
	Rank  *Var
}

// A Setting is a const, with the value that it took.
type Setting struct {
	Name, Value string
	IsInt       bool
	Span        diag.Span
}

// A Var is a tensor that persists between steps.
type Var struct {
	Name string // its path, unique in the program
	Kind VarKind
	tensor.Type
	Origin *Origin
	Use    Use // of a parameter

	// Whole, if set, is the shape of an optimizer's state that is split over the ranks. Each has
	// the next Shape.Elements() of its elements, and the last have padding.
	Whole tensor.Shape

	// Load, if set, gives the initial value: its tensor LoadName.
	Load     *Load
	LoadName string
}

// A VarKind says where a variable is saved and how reports count it.
type VarKind int

// The kinds of variable.
const (
	Parameter      VarKind = iota
	State                  // saved with the weights
	OptimizerState         // saved for a resume only
	Accumulator            // sums over the batches of one update; never saved
)

// Use says what training does with a parameter.
type Use int

// The uses.
const (
	Frozen    Use = iota // no optimizer has it
	Unreached            // an optimizer has it, but no loss depends on it
	Trained
)

// A Load is one call of `load`. Every tensor of the file must be some variable's, or ignored.
type Load struct {
	Path   string // resolved against the .tl file or the working directory
	Prefix string
	Ignore []string // globs on the file's names
	Span   diag.Span
}

// A Block is a train or an eval block.
type Block struct {
	Name   string
	Span   diag.Span
	Source *Source // nil: random inputs
	Steps  int     // in an eval block, 0 means one pass over the source (or once, without inputs)
	Every  int     // 0: only after the last training step

	// Accumulate is the batches of one update, at least 1. Early runs for each but the last
	// of them, and Main for the last; Early is nil if there is only one.
	Accumulate  int
	Early, Main *Graph

	// Short is Main for a last eval batch of fewer rows, where one was asked for.
	Short *Graph
}

// A Graph is what runs for one batch: all that its results and assignments need.
type Graph struct {
	Inputs  []Field // an Input's Field indexes them
	Results []Result
	Assigns []*Node // the last Assign of each variable that changes

	// Short marks a Block's Short.
	Short bool

	// Merged lists values that were written many times and are computed once.
	Merged []Merge

	// A pass's result keeps its Nodes for the next passes.
	listed, listedRoots []*Node
}

// A Merge counts how often one value was written.
type Merge struct {
	Origin *Origin
	Op     string
	Times  int
}

// A Field is an `input` of a block. Its first axis is the batch.
type Field struct {
	Name string
	tensor.Type
	Span  diag.Span
	Limit int // the smallest table or class axis that it indexes, or 0; set by the Builder
}

// A Result is a value that goes to the host after each batch.
type Result struct {
	Kind ResultKind
	Name string
	Node *Node
	Span diag.Span

	Last      bool   // of an Output: keep the last batch's alone
	Tokenizer string // of a Text: the path of a tokenizer.json, or "" for bytes
	Limit     int    // of a BadIndex: the size of the table
	RowLength int    // of a BadIndex: the indexes in each row of the batch, or 0 if they are not in rows
}

// A ResultKind says what the host does with a result.
type ResultKind int

// The kinds of result. Reports are f32 or i32 scalars.
const (
	// Mean is a report, averaged over the batches of an update or evaluation: by the Weight of
	// the same name if there is one, else by the Weight named "", else by rows.
	Mean ResultKind = iota
	Total
	Weight
	Output
	Text
	// Loss is a minimized value, reported or not. A run stops when one is not finite.
	Loss
	// BadIndex is an i32[2]: the position of the first index outside its table, or the largest i32
	// if there is none, and its value. Name is the input that it comes from, if any.
	BadIndex
)

// A Source describes data without opening it.
type Source struct {
	Format    SourceFormat
	Path      string // resolved against the .tl file or the working directory; for IDX, the images
	Labels    string // IDX
	Target    string // CSV: a column's name, or its position from 0 in decimal if ByNumber
	ByNumber  bool
	Tokenizer string // Text: the path of a tokenizer.json, or "" for bytes
	Holdout   float64
	Shuffle   bool
	Part      Part
	Span      diag.Span
}

// A SourceFormat is a function of the `data` module.
type SourceFormat string

// The formats.
const (
	Arrays    SourceFormat = "arrays"
	CSV       SourceFormat = "csv"
	PlainText SourceFormat = "text"
	Tokens    SourceFormat = "tokens"
	IDX       SourceFormat = "idx"
)

// A Part is which rows of its file a source gives.
type Part int

// The parts.
const (
	Whole Part = iota
	TrainPart
	HoldoutPart
)

// Graphs lists every graph of the program.
func (p *Program) Graphs() []*Graph {
	graphs := []*Graph{p.Init, p.InitOptimizers}
	for _, block := range p.Blocks() {
		graphs = append(graphs, block.Early, block.Main, block.Short)
	}
	return slices.DeleteFunc(graphs, func(g *Graph) bool { return g == nil })
}

// Blocks lists the train block, if there is one, and then the eval blocks.
func (p *Program) Blocks() []*Block {
	if p.Train == nil {
		return p.Evals
	}
	return append([]*Block{p.Train}, p.Evals...)
}
