package driver

// This file has what the driver knows of PyTorch's exports: their weights, and the program that one alone stands for.

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/format/pt2"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// openExport opens the weights of one `pytorch.model`.
func (w *Weights) openExport(p *program.Program, load *program.Load) error {
	file, err := pt2.OpenWeights(load.Path)
	if err != nil {
		return diag.Errorf(load.Span, "%v", err)
	}
	w.files = append(w.files, file)
	var missing []string
	for _, v := range p.Vars {
		name, loads := load.Names[v]
		switch entry := file.Lookup(name); {
		case !loads:
		case entry != nil && slices.Equal(entry.Shape, v.Shape):
			w.loaded[v.Name] = entry
		case w.given[v.Name] == nil && !isBatchCounter(name):
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return diag.Errorf(load.Span, "%s has no values for %s", load.Path, diag.List(missing, ", ")).
			WithHelp("a model exported on the meta device can be planned; to run it, give them by `load` or --weights")
	}
	return nil
}

// assumeTraining makes s the program that trains an export with AdamW.
func (s *Source) assumeTraining() error {
	m, err := pt2.Read(s.Path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", s.Path, err)
	}
	loss, told := assumedLoss(m)
	if loss == "" {
		return fmt.Errorf("%s returns no floats, so no loss can be assumed: import it into a program", s.Path)
	}
	consts, sizes := assumedSizes(m)
	text := "import optim\nimport pytorch\n" + consts +
		fmt.Sprintf("net = pytorch.model(%q)\nopt = optim.AdamW(net)\n", filepath.Base(s.Path)) +
		fmt.Sprintf("train fit {\n    out = pytorch.on_examples(net, sizes = [%s])\n", strings.Join(sizes, ", ")) +
		fmt.Sprintf("    minimize(%s, opt)\n}\n", loss)
	s.ReadFile = func(string) ([]byte, error) { return []byte(text), nil }
	s.Assumed = "Assumed: AdamW trains each parameter that requires a gradient, on inputs of the exported sizes, " +
		"and the loss is " + told + "."
	if sizes != nil {
		slices.Sort(sizes)
		s.Assumed += " --set and --fit take " + strings.Join(slices.Compact(sizes), ", ") + "."
	}
	return nil
}

// assumedLoss returns the loss as code and in words.
func assumedLoss(m *pt2.Model) (code, words string) {
	if i := slices.Index(m.Structure.Keys(), "loss"); i >= 0 {
		before := pt2.Tree{Type: m.Structure.Type, Children: m.Structure.Children[:i]}
		if before.Leaves() < len(m.Outputs) && m.Outputs[before.Leaves()].Value != nil {
			return fmt.Sprintf("mean(out[%d])", before.Leaves()), `what the model returns as "loss"`
		}
	}
	var terms []string
	for i, output := range m.Outputs {
		name, _ := output.Value.(pt2.Name)
		meta := m.Graph.Tensors[name]
		if meta == nil {
			continue
		}
		if dtype, _ := meta.DType.DType(); dtype.Computed() != tensor.F32 {
			continue
		}
		if len(meta.Sizes) == 0 && terms == nil {
			return fmt.Sprintf("out[%d]", i), "the scalar that the model returns first"
		}
		terms = append(terms, fmt.Sprintf("mean(square(out[%d]))", i))
	}
	return strings.Join(terms, " + "), "the mean square of what the model returns"
}

// assumedSizes declares a const for each dynamic axis. First axes of one size share the name batch.
func assumedSizes(m *pt2.Model) (consts string, names []string) {
	batch := 0
	for _, axis := range m.DynamicAxes() {
		name := fmt.Sprint(axis.Input, "_", axis.Axis)
		if axis.Axis == 0 && (batch == 0 || batch == axis.Example) {
			name, batch = "batch", axis.Example
		}
		if !slices.Contains(names, name) {
			consts += fmt.Sprintf("const %s = %d\n", name, axis.Example)
		}
		names = append(names, name)
	}
	return consts, names
}
