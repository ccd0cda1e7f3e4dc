package eval

import (
	"errors"
	"io/fs"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/format/tokenizer"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// The functions that give a block its results (`report`, `output` and `print_text`), and `encode`.

// A reduction is `weighted(x, w)` or, with no weight, `summed(x)`.
type reduction struct{ value, weight *graph.Node }

// TypeName describes the value in messages.
func (*reduction) TypeName() string {
	return "a `weighted` or `summed` value, which is only for `report`"
}

func weighted(e *evaluator, c *call) Value {
	args, b := c.match("x", "w"), e.currentBlock(c)
	return &reduction{e.scalar(args[0], "a report"), b.Cast(e.scalar(args[1], "a weight"), tensor.F32)}
}

func summed(e *evaluator, c *call) Value {
	e.currentBlock(c)
	return &reduction{value: e.scalar(c.match("x")[0], "a report")}
}

// scalar converts a number or a tensor of one element to an f32 or i32 with no axes.
func (e *evaluator) scalar(arg *argument, what string) *graph.Node {
	n := e.node(arg, what)
	if n.Shape.Elements() != 1 {
		panic(diag.Errorf(arg.at, "%s must be a scalar, not %v", what, n.Type).
			WithHelp("reduce it with `mean` or `sum`"))
	}
	return e.block.Cast(e.block.Reshape(n, nil), tensor.Promote(n.DType, tensor.I32))
}

// reserveName checks that an argument of `report` or `output` has a name that is new in the block, and adds it to
// taken. It returns the argument's position in the user's files.
func (e *evaluator) reserveName(c *call, arg *argument, taken map[string]diag.Span) diag.Span {
	e.refuseInScan(c.at, "`"+c.name+"`", onceHelp)
	if arg.name == "" {
		panic(diag.Errorf(arg.at, "each argument of `%s` needs a name", c.name).
			WithHelp("write `%s(name = value)`", c.name))
	}
	if first, ok := taken[arg.name]; ok {
		d := diag.Errorf(arg.at, "`%s` is given the name `%s` twice", c.name, arg.name)
		if first == arg.at {
			panic(d.WithHelp("this line runs more than once in a step: collect the values, and call `%s` once", c.name))
		}
		panic(d.WithNote(first, "the first is here").WithHelp("choose another name"))
	}
	taken[arg.name] = arg.at
	return e.originAt(arg.at).Span
}

func report(e *evaluator, c *call) Value {
	b := e.currentBlock(c)
	for i := range c.args {
		arg := &c.args[i]
		result := graph.Result{Kind: graph.Mean, Name: arg.name, Span: e.reserveName(c, arg, b.reported)}
		switch r, ok := arg.value.(*reduction); {
		case !ok:
			result.Node = e.scalar(arg, "the report `"+arg.name+"`")
		case r.weight == nil:
			result.Kind, result.Node = graph.Total, r.value
		default:
			result.Node = r.value
			weight := graph.Result{Kind: graph.Weight, Name: arg.name, Node: r.weight, Span: result.Span}
			b.step.Results = append(b.step.Results, weight)
		}
		if b.Accumulate > 1 && graph.VarOf(result.Node) != nil {
			// A node of its own lets the step tell a variable read after the update from one read before it.
			result.Node = b.Distinct(result.Node)
		}
		b.step.Results = append(b.step.Results, result)
	}
	return nil
}

func output(e *evaluator, c *call) Value {
	b, last := e.currentBlock(c), false
	if b.isTrain {
		panic(diag.Errorf(c.at, "`output` is only allowed in an eval block").
			WithHelp("log a number with `report`, or keep a tensor in a `state`"))
	}
	for _, arg := range c.args {
		if arg.name == "last" {
			last = arg.flag(false)
		}
	}
	for i := range c.args {
		if arg := &c.args[i]; arg.name != "last" {
			at := e.reserveName(c, arg, b.saved)
			n := e.node(arg, "the output `"+arg.name+"`")
			if n.Rank() == 0 && !last {
				n = b.Reshape(n, tensor.Shape{1}) // an axis to join the batches along
			}
			result := graph.Result{Kind: graph.Output, Name: arg.name, Node: n, Span: at, Last: last}
			b.step.Results = append(b.step.Results, result)
		}
	}
	return nil
}

func printText(e *evaluator, c *call) Value {
	args, b := c.match("ids", "tokenizer = none"), e.currentBlock(c)
	e.refuseInScan(c.at, "`print_text`", onceHelp)
	ids := e.node(args[0], "`ids`")
	if ids.DType != tensor.I32 && ids.DType != tensor.U8 {
		panic(diag.Errorf(args[0].at, "`print_text` takes i32 tokens, not %v", ids.Type).
			WithHelp("choose tokens with `argmax` or `categorical`"))
	}
	text := graph.Result{Kind: graph.Text, Node: b.Cast(ids, tensor.I32), Span: e.originAt(c.at).Span}
	b.step.Results, b.tokenizers = append(b.step.Results, text), append(b.tokenizers, e.optionalPath(args[1]))
	return nil
}

func encode(e *evaluator, c *call) Value {
	args := c.match("text", "tokenizer = none")
	text, coder := args[0].text(), tokenizer.Bytes()
	if path := e.optionalPath(args[1]); path != "" {
		if e.tokenizers[path] == nil {
			opened, err := tokenizer.Open(path)
			if errors.Is(err, fs.ErrNotExist) && e.PlanOnly {
				e.warn(diag.Errorf(args[1].at, "%s has no tokenizer yet, so texts count as a token for each byte, "+
					"and a run's plan may be smaller by that difference", path))
				opened = tokenizer.Bytes()
			} else if err != nil {
				panic(diag.Errorf(args[1].at, "cannot read the tokenizer: %v", err))
			}
			e.tokenizers[path] = opened
		}
		coder = e.tokenizers[path]
	}
	e.spend(len(text))
	ids, err := coder.Encode(text)
	if err != nil {
		panic(diag.Errorf(c.at, "%v", err))
	}
	t := tensor.New(tensor.Type{DType: tensor.I32, Shape: tensor.Shape{len(ids)}})
	copy(tensor.As[int32](t.Data), ids)
	return e.apply(c.at, nil, func(c *builtin.Context, _ []Value) (Value, error) { return c.Literal(t), nil })
}
