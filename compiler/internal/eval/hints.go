package eval

import (
	"maps"
	"slices"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/lang"
)

// Errors for unknown names and fields, with hints for those who come from PyTorch.

// hints expands a table whose keys are space-separated names into one with a key for each name.
func hints(table map[string]string) map[string]string {
	byName := map[string]string{}
	for names, help := range table {
		for name := range strings.FieldsSeq(names) {
			byName[name] = help
		}
	}
	return byName
}

const (
	minimizeHelp   = "`minimize(loss, opt)` clears the gradients, differentiates and updates, all in one"
	deviceHelp     = "remove it: `--target` chooses the device for the whole program"
	activationHelp = "activations are functions: call `relu(x)`, or list `relu` itself in a Sequential"
	plainLayerHelp = "a layer without parameters is a function, such as " +
		"`dropout(x, 0.1)` or `flatten(x, 1)`; for a Sequential, wrap it in a `fn`"
	lossHelp = "losses are functions: " +
		"`cross_entropy(logits, y)`, `mse_loss`, `l1_loss`, `binary_cross_entropy_with_logits`"
)

// What a PyTorch user would write, and its spelling here.
var (
	nameHints = hints(map[string]string{
		"torch F np numpy math jnp": "built-in functions have no prefix: write `relu(x)`, `zeros(2, 3)`, `sqrt(2)`",
		"self super":                "a model's body is its constructor, and its fields are plain names",
		"device":                    deviceHelp,
		"float32 float64 double":    "write `f32`",
		"int32 int64 long":          "write `i32`",
		"uint8":                     "write `u8`",
		"Tensor":                    "annotate with an element type and a shape, as in `f32[B, 64]` or `f32[...]`",
		"list tuple":                "`range`, `zip` and the like already give lists",
		"null nil":                  "write `none`",
		"epoch":                     "`step` counts the finished training steps",
		"concat concatenate":        "write `cat`",

		"DataLoader": "give the block a source, as in `train fit(data = data.csv(path, target))`, " +
			"and declare each `input`",
	})

	tensorHints = hints(map[string]string{
		"backward":            minimizeHelp,
		"grad":                "write `grad(loss, x)`",
		"view view_as":        "write `reshape`",
		"size":                "write `x.shape`, or `x.shape[0]` for one axis",
		"dim":                 "write `x.ndim`",
		"numel":               "write `x.reshape(-1).shape[0]`",
		"to cuda cpu device":  deviceHelp + "; cast with `f32(x)` or `i32(x)`",
		"float double half":   "write `f32(x)`",
		"long int":            "write `i32(x)`",
		"contiguous clone":    "remove it: values never change, and the compiler chooses layouts",
		"data":                "write `detach(x)` to stop a gradient, or `set x = ...` to change a state",
		"requires_grad":       "a parameter is frozen by leaving it out of the optimizer",
		"t mT":                "write `x.T`",
		"mm bmm dot":          "write `a @ b`",
		"eq ne lt le gt ge":   "write the operator, as in `a == b`",
		"add sub mul div":     "write the operator, as in `a + b`",
		"repeat tile":         "write `expand`, `repeat_interleave` or `cat`",
		"clip":                "write `clamp`",
		"astype type type_as": "cast with `f32(x)`, `i32(x)`, `u8(x)` or `bool(x)`",

		"item numpy tolist": "a tensor has no value until the program runs; " +
			"log it with `report(name = x)`, or save it with `output`",
		"max min": "write `amax(x, dim = ...)` or `amin` along axes, `argmax` for positions, " +
			"`maximum(a, b)` or `minimum` for two tensors",
	})

	instanceHints = hints(map[string]string{
		"parameters named_parameters": "write `parameters(net)`; an optimizer also takes the model itself",
		"step zero_grad":              minimizeHelp,
		"to cuda cpu":                 deviceHelp,
		"load_state_dict":             "write `load(net, \"weights.safetensors\")`",
		"state_dict":                  "`tc run` saves every parameter and state to weights.safetensors",

		"train eval": "`training` is true in a `train` block " +
			"and false in an `eval` block or inside `eval_mode { ... }`",
	})

	listHints = hints(map[string]string{"append extend insert": "lists never change: write `xs += [x]`"})

	moduleHints = hints(map[string]string{
		"nn.ReLU nn.GELU nn.SiLU nn.Tanh nn.Sigmoid nn.LeakyReLU nn.Softplus":                 activationHelp,
		"nn.Dropout nn.Flatten nn.Softmax nn.LogSoftmax nn.Identity":                          plainLayerHelp,
		"nn.CrossEntropyLoss nn.NLLLoss nn.MSELoss nn.L1Loss nn.BCEWithLogitsLoss nn.BCELoss": lossHelp,

		"nn.Module":             "write `model Name(arguments) { ... }`",
		"nn.ModuleList":         "use a plain list: `blocks = [Block() for i in range(n)]`",
		"nn.Parameter":          "write `param name = initial_value`",
		"nn.functional":         "built-in functions have no prefix: write `relu(x)`",
		"nn.utils":              "to clip gradients, write `minimize(loss, opt, clip_norm = 1.0)`",
		"nn.RNN":                "use `nn.GRU` or `nn.LSTM`, or write the cell and call `scan`",
		"optim.lr_scheduler":    "give `lr` an expression of `step`, such as `optim.cosine(step, peak, warmup, total)`",
		"data.TensorDataset":    "save the arrays, and write `data.arrays(path)`",
		"nn.TransformerEncoder": "build the block from `nn.Linear`, `nn.LayerNorm` and `attention`",

		"nn.init": "give the value where it is declared, `param w = 0.02 * randn(n, m)`, or `set` it at top level",
		"data.DataLoader": "give the source to a block, `train fit(data = source)`; " +
			"the first axis of its inputs is the batch",
	})

	argumentHints = hints(map[string]string{
		"epochs":        "training is counted in `steps`",
		"batch_size":    "the batch is the first axis of the block's inputs: `input x: f32[64, ...]`",
		"device":        deviceHelp,
		"requires_grad": "declare a trainable tensor with `param`",
		"inplace":       "remove it: the compiler reuses memory by itself",
	})
)

func (e *evaluator) errUnknownName(name *lang.Name) *diag.Diagnostic {
	d := diag.Errorf(name.Span(), "unknown name `%s`", name.Text)
	if slices.Contains(standardModules(), name.Text) {
		return d.WithHelp("add `import %s` at the top of the file", name.Text)
	}
	if later := e.frame.scope.module.laterBinding(name); later != nil {
		return d.WithNote(later.Span(), "it is bound here, later").
			WithHelp("top-level statements run top to bottom: move that one up")
	}
	if help := nameHints[name.Text]; help != "" {
		d.Help = help
		return d
	}
	for _, m := range standardModules() {
		if b, _ := e.frame.scope.find(m); b != nil {
			if m, ok := b.value.(*module); ok && m.scope.own(name.Text) != nil {
				return d.WithHelp("write `%s.%s`", m.name, name.Text)
			}
		}
	}
	visible := e.functionNames()
	visible = append(visible, "step", "training", "iteration", "pi", "inf")
	for s := e.frame.scope; s != nil; s = s.parent {
		visible = append(visible, s.members()...)
	}
	if suggest(d, name.Text, visible, "").Help == "" && tensorHints[name.Text] != "" {
		d.Help = tensorHints[name.Text]
	}
	return d
}

func (e *evaluator) functionNames() []string {
	return slices.Concat(builtin.Names(), slices.Collect(maps.Keys(natives)), e.prelude.scope.members())
}

// errNoField explains why x has no such field.
func (e *evaluator) errNoField(x Value, field *lang.Field) *diag.Diagnostic {
	name := field.Name.Text
	d := diag.Errorf(field.Name.Span(), "%s has no field `%s`", describe(x), name)
	switch x := x.(type) {
	case *module:
		d.Help = moduleHints[x.name+"."+name]
		if d.Help == "" {
			d = suggest(d, name, x.scope.members(), "it has")
		}
	case *instance:
		d.Help = instanceHints[name]
		if d.Help == "" && x.isSequential() {
			d = d.WithHelp("its %s have positions for names, as in `net[0]`", plural(len(x.items), "item"))
		} else if d.Help == "" {
			d = suggest(d, name, x.scope.members(), "it has")
		}
	case *function:
		if x.decl.Keyword == "model" {
			d = d.WithHelp("make an instance first: `net = %s(...)`", x.decl.Name.Text)
		}
	case *source:
		d.Help = "a source has `.train` and `.holdout`; a block reads its fields with `input`"
	case []Value:
		d.Help = listHints[name]
	default:
		if !isTensor(x) {
			break
		}
		d.Help = tensorHints[name]
		if d.Help != "" {
			break
		}
		if _, ok := e.method(name); ok {
			d = d.WithHelp("it is a function: write `.%s()`", name)
		} else if strings.HasSuffix(name, "_") {
			d.Help = "values never change in place: bind the result again, `x = f(x)`, or change a state with `set`"
		} else {
			d = suggest(d, name, append(e.functionNames(), "shape", "ndim", "dtype"), "")
		}
	}
	return d
}
