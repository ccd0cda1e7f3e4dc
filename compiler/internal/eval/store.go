package eval

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

func init() { natives["store"] = &native{"store", store} }

// store is `store`, which chooses the format that variables have in memory. A model stands for its parameters.
func store(e *evaluator, c *call) Value {
	args := c.match("what", "format")
	format := formatOf(args[1])
	held, _ := e.variablesIn(e.modelArgument(c, args[0]))
	named := e.leaves(args[0].value)
	for _, h := range held {
		v := h.variable
		if v.Kind != graph.Parameter && !slices.Contains(named, Value(v)) {
			continue
		}
		if e.update == nil || v.forParam != e.update.param {
			e.requireTopLevel(c.at, "`store`")
		}
		switch {
		case v.DType.Computed() != tensor.F32:
			panic(diag.Errorf(args[0].at, "`store` takes f32 tensors, and `%s` is %v", v.path(), v.Type))
		case v.DType != format && v.changedAt().File != nil:
			panic(diag.Errorf(c.at, "`store` must come before `%s` is changed in a block", v.path()).
				WithNote(v.changedAt(), "it is changed here"))
		}
		v.DType, v.storedAt = format, e.originAt(c.at).Span
	}
	return nil
}

func formatOf(arg *argument) tensor.DType {
	const wanted = `"f32", "bf16", "int8" or "nf4"`
	name, isText := textOf(arg.value)
	if !isText {
		panic(arg.mustBe(wanted))
	}
	i := slices.IndexFunc(tensor.Formats, func(d tensor.DType) bool { return d.String() == name })
	if i < 0 {
		panic(diag.Errorf(arg.at, "the format is %s, not %q", wanted, name))
	}
	return tensor.Formats[i]
}

// changedAt is a place where a block sets or trains the variable, if one does so far.
func (v *variable) changedAt() diag.Span {
	if v.Use == graph.Trained {
		return v.minimizedAt
	}
	return v.setAt
}

// change assigns a variable in a block. One in bf16 is rounded stochastically, or a change of less than half its last
// bit would be lost.
func (e *evaluator) change(v *variable, n *graph.Node, at diag.Span) {
	b := e.block
	switch {
	case v.DType == tensor.BF16:
		n = b.Apply(graph.RoundDithered, n, b.Dither(mix(uint64(v.number), uint64(b.version)), e.Ranks, n.Shape))
	case v.DType.InBlocks():
		d := diag.Errorf(at, "`%s` is stored as %v, so a block cannot change it", v.path(), v.DType).
			WithNote(v.storedAt, "it is stored here").WithHelp(`store it as "bf16", which can change`)
		if v.minimizedAt.File != nil {
			d.Message = "`" + v.path() + "` is stored as " + v.DType.String() + ", so it cannot be trained"
			d.Help = "keep it frozen and train a LoRA adapter beside it: use `nn.LoRALinear`, and give the optimizer " +
				"`parameters(net, match = \"*.lora_*\")`; or store it as \"bf16\""
		}
		panic(d)
	}
	b.assign(v, n)
}
