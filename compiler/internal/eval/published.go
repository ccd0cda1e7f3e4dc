package eval

// This file has what `load` records for a published model: other names for its tensors, and its layers with LoRA.

import (
	"regexp"

	"tc/internal/base/diag"
	"tc/internal/program"
)

// renamesOf reads the `rename` of `load`: a list of pairs, each a regular expression and its replacement.
func (e *evaluator) renamesOf(arg *argument) (renames []program.Rename) {
	const form = `a list of pairs, such as [["gamma$", "weight"], ["beta$", "bias"]]`
	pairs, ok := arg.value.([]Value)
	if !ok && arg.value != nil {
		panic(arg.mustBe(form))
	}
	for _, pair := range pairs {
		if items, _ := pair.([]Value); len(items) != 2 || !isText(items[0]) || !isText(items[1]) {
			panic(arg.mustBe(form))
		}
		texts := e.texts(&argument{value: pair})
		e.spend(len(texts[0]))
		pattern, err := regexp.Compile(texts[0])
		if err != nil {
			panic(diag.Errorf(arg.at, "`rename` takes regular expressions, and %q is none: %v", texts[0], err))
		}
		renames = append(renames, program.Rename{Pattern: pattern, To: texts[1]})
	}
	return renames
}

// adaptersIn lists the instances of nn.LoRALinear that have a rank and a fixed scale, in the order of their creation.
func adaptersIn(held []heldVariable, instances map[*instance]bool) (adapters []program.Adapter) {
	for _, h := range held {
		m := h.parent
		if !instances[m] || h.key != "weight" {
			continue
		}
		if m.typeName() != "LoRALinear" || inUserFile(m.class.decl.Span()) || m.scope.own("lora_A") == nil {
			continue
		}
		weightOf := func(layer *instance) *variable { return layer.scope.own("weight").value.(*variable) }
		matrix := func(name string) *variable { return weightOf(m.scope.own(name).value.(*instance)) }
		alpha, isFixed := floatOf(m.scope.own("alpha").value)
		dropout, _ := floatOf(m.scope.own("dropout").value)
		if isFixed {
			adapters = append(adapters, program.Adapter{
				Weight: h.Var, A: matrix("lora_A").Var, B: matrix("lora_B").Var, Alpha: alpha, Dropout: dropout,
				Transposed: truth(m.scope.own("fan_in_fan_out").value, m.class.decl.Span()),
			})
		}
	}
	return adapters
}
