package eval

// This file calls an imported model: it checks the arguments against the export, and gives the results their structure.

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tc/compiler/internal/builtin"
	"tc/internal/base/diag"
	"tc/internal/format/pt2"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/lang"
)

const dynamicHelp = "an axis takes another size only if it was exported as dynamic, " +
	"as in dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]"

func (e *evaluator) callImported(m *instance, c *call) Value {
	x := m.imported.training
	if !e.training() {
		x = cmp.Or(m.imported.evaluation, x)
	}
	e.warnOfMode(x, c.at)
	params := make([]string, len(x.Parameters))
	for i, p := range x.Parameters {
		params[i] = p.Name
		if !slices.ContainsFunc(p.Values, func(a pt2.Argument) bool { return is[pt2.Name](a.Value) }) {
			params[i] += " = as exported"
		}
	}
	run := e.newExportRun(m, x, c)
	for i, arg := range c.match(params...) {
		if arg.value != nil || params[i] == arg.name {
			run.bindArgument(x.Parameters[i], arg)
		}
	}
	results := run.results()
	return e.nest(x, x.Structure, &results)
}

// warnOfMode warns where a model cannot follow `training`, since export has recorded only one of its two behaviours.
func (e *evaluator) warnOfMode(x *export, at diag.Span) {
	var on, off, draws *pt2.Node
	random := e.texts(&argument{value: e.pytorchMember("always_random")})
	x.Graph.Walk(func(_ *pt2.Graph, n *pt2.Node) {
		if slices.Contains(random, strings.TrimPrefix(x.operators[n].name, "aten_")) {
			draws = cmp.Or(draws, n)
		}
		given := map[string]any{}
		for _, in := range n.Inputs {
			given[in.Name] = in.Arg.Value
		}
		if mode := cmp.Or(given["train"], given["training"]); mode == true {
			on = n
		} else if mode == false && given["p"] != 0.0 && given["dropout"] != 0.0 {
			off = cmp.Or(off, n)
		}
	})
	switch {
	case e.training() && x.Decomposed && !e.regions.noGrad:
		e.warn(diag.Errorf(at, "%s has been decomposed, which drops `detach` and `no_grad`, "+
			"so its gradients may not be the model's", x.file).WithHelp("save it without run_decompositions()"))
	case e.training() && off != nil && on == nil:
		e.warn(diag.Errorf(at, "%s was exported in eval mode, so its dropout stays off and its batch norms frozen",
			x.file).WithHelp("export it after model.train(), or call it in `eval_mode { }` if that is meant"))
	case !e.training() && draws != nil && on != nil:
		e.warn(diag.Errorf(at, "%s draws random numbers here too, as it did when it was exported for training", x.file).
			WithNote(lineOf(draws, diag.Span{}), "it calls %s", strings.TrimPrefix(draws.Target, "torch.ops.")).
			WithHelp("export it after model.eval() as well, and give that file to `pytorch.model` as `evaluation`"))
	}
}

// bindArgument checks one argument of forward. A tuple or a dict is given as a list.
func (r *exportRun) bindArgument(p pt2.Parameter, arg *argument) {
	given := r.leaves(arg.value)
	if len(given) != len(p.Values) {
		panic(arg.mustBe("a list of " + plural(len(p.Values), "value") + ", as when it was exported"))
	}
	for i, v := range given {
		name, isName := p.Values[i].Value.(pt2.Name)
		switch meta := r.Graph.Tensors[name]; {
		case meta != nil:
			r.bindTensor(pt2.Input{Name: name, Meta: meta}, arg.with(v))
		case isName:
			r.inputs[name] = &cell{value: arg.with(v).integer()}
		case isTensor(v) || !r.equal(v, p.Values[i].Value):
			panic(diag.Errorf(arg.at, "export has fixed `%s` as %s, so it cannot be %s",
				arg.name, show(p.Values[i].Value), describe(v)))
		}
	}
}

func (r *exportRun) bindTensor(input pt2.Input, arg *argument) {
	t, _ := typeOf(r.tensor(arg.value, arg.at, "`"+arg.name+"`"))
	dtype, _ := input.DType.DType()
	fits := len(t.Shape) == len(input.Sizes)
	for axis := 0; fits && axis < len(t.Shape); axis++ {
		fits = r.sizes.Match(input.Sizes[axis], t.Shape[axis])
	}
	if !fits || t.DType != dtype.Computed() {
		sizes := make([]string, len(input.Sizes))
		for axis, size := range input.Sizes {
			sizes[axis] = "_"
			if v, known := r.sizes.Value(size); known {
				sizes[axis] = strconv.Itoa(v)
			}
		}
		d := arg.mustBe(fmt.Sprintf("%v[%s] for %s", dtype.Computed(), strings.Join(sizes, ", "), r.file))
		if !fits {
			d.Help = dynamicHelp
		}
		panic(d)
	}
	for _, symbol := range slices.Sorted(maps.Keys(r.sizes)) {
		if allowed := r.Ranges[symbol]; !allowed.Has(r.sizes[symbol]) {
			panic(diag.Errorf(arg.at, "`%s` is %v, but %s was exported for a size of %v where this has %d",
				arg.name, t, r.file, allowed, r.sizes[symbol]))
		}
	}
	r.inputs[input.Name] = &cell{value: r.snapshot(r.tensor(arg.value, arg.at, ""))}
}

var (
	guardedSize = regexp.MustCompile(`L\['(\w+)'\]\.size\(\)\[(\d+)\]`)
	plainGuard  = regexp.MustCompile(`^([\d\s()+\-*/%<>=!,.]|max|min|and|or|not)+$`)
)

// checkGuards checks what export has assumed of dynamic sizes. Python's arithmetic is also the language's.
func (r *exportRun) checkGuards() {
	asExported := !slices.ContainsFunc(r.DynamicAxes(), func(d pt2.Dynamic) bool {
		v, _ := r.sizes.Value(d.Size)
		return v != d.Example
	})
	if asExported {
		return
	}
	for _, guard := range r.Guards {
		text := guardedSize.ReplaceAllStringFunc(guard, func(size string) string {
			parts := guardedSize.FindStringSubmatch(size)
			axis, _ := strconv.Atoi(parts[2])
			if input := r.inputs[pt2.Name(strings.ToLower(parts[1]))]; input != nil {
				if t, _ := typeOf(input.value); axis < len(t.Shape) {
					return strconv.Itoa(t.Shape[axis])
				}
			}
			return size
		})
		shown := guardedSize.ReplaceAllString(guard, "$1.shape[$2]")
		tree, err := lang.Parse(&diag.File{Name: r.file, Text: "holds = " + text, Stdlib: true})
		if err != nil || !plainGuard.MatchString(text) || len(tree.Stmts) != 1 {
			r.warn(diag.Errorf(r.call.at, "%s is right only if %s, which tc cannot check", r.file, shown))
		} else if !r.condition(tree.Stmts[0].(*lang.Assign).Value) {
			panic(diag.Errorf(r.call.at, "%s was exported for sizes with %s, and these give %s", r.file, shown, text).
				WithHelp("export it with an example of this size"))
		}
	}
}

// nest takes a tree's values from the front of a list. A dict becomes an object, and a tuple a list.
func (e *evaluator) nest(x *export, tree pt2.Tree, values *[]Value) Value {
	if tree.Type == "" {
		v := (*values)[0]
		*values = (*values)[1:]
		return v
	}
	items := make([]Value, len(tree.Children))
	for i, child := range tree.Children {
		items[i] = e.nest(x, child, values)
	}
	if tree.Keys() == nil {
		return items
	}
	o := &object{path: x.file, fields: map[string]Value{}}
	for i, key := range tree.Keys() {
		o.fields[key], o.keys = items[i], append(o.keys, key)
	}
	return o
}

// onExamples is `pytorch.on_examples`. It gives the block the inputs that a model was exported with, calls the model
// on them, and returns a flat list of the results. With several paths, the block gets a variant for each.
func onExamples(e *evaluator, c *call) Value {
	args, b := c.match("m", "paths = none", "sizes = none"), e.currentBlock(c)
	m := importedModel(args[0])
	if len(b.inputs) > 0 || b.Source != nil || e.frame.scope.kind != blockScope {
		panic(diag.Errorf(c.at, "`on_examples` is only allowed directly in a block without `data` and other inputs"))
	}
	x := m.imported.training
	if paths := e.leaves(args[1].value); args[1].value != nil && len(paths) > 0 {
		x, b.alternatives = e.readExport(m.imported, args[1].with(paths[b.alternative])), len(paths)
	}
	sizes, axes := pt2.Bindings{}, x.DynamicAxes()
	for i, axis := range axes {
		size := axis.Example
		if given, _ := args[2].value.([]Value); len(given) == len(axes) {
			size = args[2].with(given[i]).size()
		} else if args[2].value != nil {
			panic(args[2].mustBe("a list of " + plural(len(axes), "size") + ", one for each dynamic axis"))
		}
		if !sizes.Match(axis.Size, size) {
			panic(diag.Errorf(args[2].at, "axis %d of %s cannot have the size %d", axis.Axis, axis.Input, size))
		}
	}
	run := e.newExportRun(m, x, c)
	for _, input := range x.Inputs() {
		dtype, _ := input.DType.DType()
		f := graph.Field{Name: string(input.Name), Type: tensor.Type{DType: dtype.Computed()}, Span: c.at}
		for _, size := range input.Sizes {
			v, _ := sizes.Value(size)
			f.Shape = append(f.Shape, v)
		}
		b.inputs = append(b.inputs, f)
		n := e.apply(c.at, nil, func(c *builtin.Context, _ []Value) (Value, error) { return c.Input(f), nil })
		run.bindTensor(input, &argument{name: f.Name, value: n, at: c.at})
	}
	return run.results()
}
