package eval

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"tc/compiler/internal/step"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/lang"
)

const defaultTrainingSteps = 100

// A block is a train or an eval block whose graph is being built.
type block struct {
	*program.Block
	*target
	step    *step.Builder
	isTrain bool
	batchShape

	alternatives int // how many `pytorch.on_examples` has asked for

	inputs     []graph.Field
	tokenizers []string             // the path of each print_text's tokenizer
	firstLoss  *graph.Result        // of the first `minimize`
	reported   map[string]diag.Span // the names given to `report`, and where
	saved      map[string]diag.Span // the same for `output`
}

// A batchShape is how a variant's inputs differ from the declared ones. Where they do not, it has 0.
type batchShape struct {
	rows   int // of a short last batch
	length int // to which the rows are padded

	alternative int // which of the paths of `pytorch.on_examples` it is for
}

func (e *evaluator) training() bool { return e.block != nil && e.block.isTrain && !e.regions.evalMode }

// currentBlock returns the block being built, for a function that may only be called inside one.
func (e *evaluator) currentBlock(c *call) *block {
	if e.block == nil {
		panic(diag.Errorf(c.at, "`%s` is only allowed inside a block", c.name).
			WithHelp("write one step in `train fit(steps = 100) { ... }`; the run repeats it"))
	}
	return e.block
}

func (e *evaluator) defineBlock(s *lang.Block) {
	if scope := e.frame.scope; scope.kind != moduleScope || scope.module.name != "" {
		panic(diag.Errorf(s.Name.Span(), "a block is only allowed at the top level of the main file"))
	}
	isTrain := s.Keyword == "train"
	if first := e.program.Train; isTrain && first != nil {
		panic(diag.Errorf(s.Name.Span(), "a program has at most one train block").
			WithNote(first.Span, "the first is here").WithHelp("one block may call `minimize` several times"))
	}
	e.spend(len(e.program.Evals))
	for _, other := range e.program.Blocks() {
		if other.Name == s.Name.Text {
			panic(diag.Errorf(s.Name.Span(), "two blocks are named `%s`", other.Name).
				WithNote(other.Span, "the first is here"))
		}
	}
	b := e.blockOptions(s)
	if isTrain {
		e.program.Train = b
	} else {
		e.program.Evals = append(e.program.Evals, b)
	}
	e.nameVariables()
	b.Variants = e.buildBlock(s, b, batchShape{})
	b.Variants = append(b.Variants, e.buildShorter(s, b)...)
	checkKept(b)
	if rows := e.ShortBatch[b.Name]; !isTrain && rows > 0 {
		b.Variants = append(b.Variants, e.buildBlock(s, b, batchShape{rows: rows})...)
	}
}

func (e *evaluator) blockOptions(s *lang.Block) *program.Block {
	b := &program.Block{Name: s.Name.Text, Span: s.Name.Span(), Accumulate: 1}
	c := &call{name: s.Keyword, at: s.Name.Span(), args: e.arguments(nil, s.Options)}
	var args []*argument
	if s.Keyword == "train" {
		args = c.match("data = none", "steps = 100", "accumulate = 1")
		b.Steps, b.Accumulate = args[1].count(0, defaultTrainingSteps), args[2].count(1, 1)
	} else {
		args = c.match("data = none", "steps = none", "every = none",
			"keep_min = none", "keep_max = none", "patience = none")
		b.Steps, b.Every = args[1].count(1, 0), args[2].count(0, 0)
		b.Keep = e.keepOf(b, args[3], args[4], args[5])
	}
	if src, ok := args[0].value.(*source); ok {
		b.Source = &src.Source
	} else if args[0].value != nil {
		panic(diag.Errorf(args[0].at, "`data` must be a source, not %s", describe(args[0].value)).
			WithHelp("make one with the `data` module, as in `data.csv(path, target = \"label\")`"))
	}
	return b
}

// buildBlock evaluates a block's body, and returns its graphs.
func (e *evaluator) buildBlock(s *lang.Block, info *program.Block, shape batchShape) []*program.Variant {
	b := &block{
		Block: info, target: newTarget(), isTrain: s.Keyword == "train", batchShape: shape,
		reported: map[string]diag.Span{}, saved: map[string]diag.Span{},
	}
	b.isBlock, b.step = true, step.New(b.Builder, b.Accumulate, e.Ranks)
	e.block = b
	e.frame = &frame{caller: e.frame, scope: e.frame.scope.child(blockScope), id: hashName("block " + b.Name)}
	e.run(s.Body.Stmts)
	if b.Accumulate > 1 && b.firstLoss == nil {
		panic(diag.Errorf(b.Span, "a block with `accumulate` needs a `minimize`"))
	}
	if b.Source != nil && len(b.inputs) == 0 {
		e.warn(diag.Errorf(b.Span, "this block has `data` but no `input`").
			WithHelp("take a field with `input x: f32[batch, ...]`"))
	}
	if loss := b.firstLoss; loss != nil && len(b.reported) == 0 {
		// A block that reports nothing reports its first loss.
		result := graph.Result{Kind: graph.Mean, Name: "loss", Node: loss.Node, Span: loss.Span}
		b.step.Results = append(b.step.Results, result)
	}
	e.leave()
	e.block = nil
	full, accumulating := b.step.Graphs()
	main := &program.Variant{Graph: full, Tokenizers: b.tokenizers, Length: b.length}
	variants := []*program.Variant{main}
	switch {
	case b.rows > 0:
		main.Role = program.Short
	case accumulating != nil:
		variants = []*program.Variant{{Graph: accumulating, Role: program.Accumulating, Length: b.length}, main}
	}
	for _, v := range variants {
		v.Alternative = b.alternative
	}
	for i := 1; i < b.alternatives && b.alternative == 0; i++ {
		variants = append(variants, e.buildAgain(s, info, batchShape{alternative: i})...)
	}
	return variants
}

func (e *evaluator) defineInput(s *lang.Input) {
	b, name := e.block, s.Name.Text
	if e.frame.scope.kind != blockScope {
		panic(diag.Errorf(s.Span(), "`input` is only allowed directly in a train or an eval block").
			WithHelp("declare it there, and pass it as an argument"))
	}
	f := graph.Field{Name: name, Type: e.inputType(s.Type), Span: s.Span()}
	e.spend(len(b.inputs))
	if i := slices.IndexFunc(b.inputs, func(other graph.Field) bool { return other.Name == name }); i >= 0 {
		panic(diag.Errorf(s.Name.Span(), "two inputs are named `%s`", name).
			WithNote(b.inputs[i].Span, "the first is here"))
	}
	if len(b.inputs) > 0 && b.inputs[0].Shape[0] != f.Shape[0] {
		first := b.inputs[0]
		panic(diag.Errorf(s.Type.Span(),
			"all inputs have the batch as their first axis, but `%s` is %v and `%s` is %v",
			first.Name, first.Type, name, f.Type).
			WithNote(first.Span, "`%s` is declared here", first.Name))
	}
	if b.Source != nil && b.Source.Fields() != nil && !slices.Contains(b.Source.Fields(), name) {
		fields := "`" + strings.Join(b.Source.Fields(), "` `") + "`"
		panic(diag.Errorf(s.Name.Span(), "`data.%s` has no field `%s`", b.Source.Format, name).
			WithHelp("its fields are %s", english.WordSeries(strings.Fields(fields), "and")))
	}
	e.checkNotVariable(s.Name, "input")
	b.inputs = append(b.inputs, f)
	if b.rows > 0 {
		f.Shape = append(tensor.Shape{b.rows}, f.Shape[1:]...)
	}
	if b.length > 0 && b.IsPadded(f) {
		f.Shape = slices.Concat(f.Shape[:1], tensor.Shape{b.length}, f.Shape[2:])
	}
	b.Site.Origin = e.originAt(s.Span())
	e.bind(s.Name, b.Input(f), assigned)
}

func (e *evaluator) inputType(annotation lang.Expr) tensor.Type {
	const help = "every size is fixed, and the first is the batch: `input x: f32[batch, 64]`, with `const batch = 32`"
	shaped, ok := annotation.(*lang.Index)
	if !ok || len(shaped.Items) == 0 {
		panic(diag.Errorf(annotation.Span(), "an input needs an element type and a shape").WithHelp(help))
	}
	t := tensor.Type{DType: e.elementType(shaped.X)}
	for _, item := range shaped.Items {
		written, size := item.Span().Text(), 0
		isOpen := written == "..." || written == "none" || written == "-1" || written == "_" || e.isNewSize(item)
		if !isOpen {
			size = e.size(item)
		}
		if size == 0 {
			panic(diag.Errorf(item.Span(), "`%s` is not a fixed size of at least 1", written).WithHelp(help))
		}
		t.Shape = append(t.Shape, size)
	}
	return t
}
