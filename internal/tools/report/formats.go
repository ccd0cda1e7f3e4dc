package report

// This file says how the parameters are stored, and which line of `store` or `bits` would save the most.

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tc/internal/base/host"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A Saving is a change to the program, and what it would take off the variables' memory.
type Saving struct {
	Code  string `json:"code"`
	Where string `json:"where"`
	Bytes int    `json:"bytes"`
}

func (s Saving) String() string {
	return fmt.Sprintf("Write `%s` %s: that takes %s off the variables.", s.Code, s.Where, host.Size(s.Bytes))
}

func (m *Memory) program() *program.Program { return m.peakRoutine.plan.Program }

// bytesIn is the memory that some variables would have in a format. One that shares another's has none.
func (m *Memory) bytesIn(vars []*graph.Var, format func(*graph.Var) tensor.DType) (bytes int) {
	for _, v := range vars {
		if m.program().Holder(v) == v {
			bytes += format(v).Bytes(v.Shape.Elements())
		}
	}
	return bytes
}

func ownFormat(v *graph.Var) tensor.DType { return v.DType }

func (m *Memory) parametersIn(format tensor.DType) []*graph.Var {
	return slices.DeleteFunc(m.program().VarsOf(graph.Parameter), func(v *graph.Var) bool { return v.DType != format })
}

// divideFormats fills in ByFormat and Savings.
func (m *Memory) divideFormats() {
	m.ByFormat = map[string]int{}
	for _, format := range tensor.Formats {
		m.ByFormat[format.String()] = m.bytesIn(m.parametersIn(format), ownFormat)
	}
	changed := m.program().Changed()
	isFrozen := func(v *graph.Var) bool { return !changed[v] && v.Use != graph.Trained }
	m.Savings = append(m.fewerBits(),
		m.storing(tensor.NF4, isFrozen), m.storing(tensor.BF16, func(v *graph.Var) bool { return !isFrozen(v) }))
	worthMentioning := m.Arena / 10
	m.Savings = slices.DeleteFunc(m.Savings, func(s Saving) bool { return s.Bytes <= worthMentioning })
	slices.SortStableFunc(m.Savings, func(a, b Saving) int { return cmp.Compare(b.Bytes, a.Bytes) })
}

// formatTable is empty for a program that has only f32 parameters.
func (m *Memory) formatTable() *table {
	t := &table{title: "Parameters, by format", numbers: 2}
	if m.ByFormat[tensor.F32.String()] == m.bytesIn(m.program().VarsOf(graph.Parameter), ownFormat) {
		return t
	}
	for _, format := range tensor.Formats {
		if bytes := m.ByFormat[format.String()]; bytes > 0 {
			share := m.share(bytes)
			if m.Offloaded > 0 { // they are not all in the arena
				share[1] = ""
			}
			t.add(append(share, format.String())...)
		}
	}
	return t
}

// savingTable has the best saving, in a program that is large enough for it to matter.
func (m *Memory) savingTable() *table {
	const least = 16 << 20
	t := &table{title: "What would save the most"}
	if len(m.Savings) > 0 && m.Savings[0].Bytes >= least {
		t.add(m.Savings[0].String())
	}
	return t
}

// fewerBits has a saving for each Adam whose moments are f32. It follows adam_update in stdlib/optim.tl.
func (m *Memory) fewerBits() (savings []Saving) {
	const fewest = 4096 // elements, in a moment that is packed
	moments := slices.DeleteFunc(m.program().VarsOf(graph.OptimizerState), func(v *graph.Var) bool {
		shape := v.Shape
		if v.Whole != nil {
			shape = v.Whole
		}
		return v.DType != tensor.F32 || shape.Elements() < fewest || !strings.Contains(v.Origin.Span.Text(), "Adam") ||
			!strings.HasSuffix(v.Name, ".exp_avg") && !strings.HasSuffix(v.Name, ".exp_avg_sq")
	})
	for _, own := range groupBy(moments, func(v *graph.Var) Line { return lineOf(v.Origin.Span, "") }) {
		where := fmt.Sprint("among the arguments of the optimizer at ", lineOf(own[0].Origin.Span, ""))
		savings = append(savings, Saving{"bits = 8", where, m.saved(own, tensor.Int8)}) // whose blocks are as large
	}
	return savings
}

func (m *Memory) saved(vars []*graph.Var, format tensor.DType) int {
	return m.bytesIn(vars, ownFormat) - m.bytesIn(vars, func(*graph.Var) tensor.DType { return format })
}

// storing is the saving from a format, for the parameters that suit it. Vectors, such as a norm's, are left as
// they are.
func (m *Memory) storing(format tensor.DType, suits func(*graph.Var) bool) Saving {
	var chosen []*graph.Var
	var models, inside, outside []string
	all := m.program().VarsOf(graph.Parameter)
	for _, group := range groupBy(all, func(v *graph.Var) string { return strings.Split(v.Name, ".")[0] }) {
		var in, out []string
		for _, v := range group {
			if suits(v) && v.Root != "" && len(v.Shape) > 1 && format.Bytes(v.Shape.Elements()) <= v.Bytes() {
				chosen, in = append(chosen, v), append(in, v.Name)
			} else {
				out = append(out, v.Name)
			}
		}
		if in != nil {
			model := commonPath(slices.Concat(in, out))
			if root := group[0].Root; len(root) > len(model) && group[len(group)-1].Root == root {
				model = root // the rest of its list may not be models
			}
			models = append(models, model)
			inside, outside = append(inside, in...), append(outside, out...)
		}
	}
	what := asList(models)
	if outside != nil {
		what = fmt.Sprintf("parameters(%s, exclude = %s)", what, asList(globsFor(outside, inside)))
	}
	return Saving{fmt.Sprintf("store(%s, %q)", what, format), "before the blocks", m.saved(chosen, format)}
}

func asList(items []string) string {
	if len(items) == 1 {
		return items[0]
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// commonPath is the longest dotted path that all names start with, and that needs no subscript.
func commonPath(names []string) string {
	parts := strings.Split(names[0], ".")
	for i, part := range parts[1:] {
		path := strings.Join(parts[:i+2], ".") + "."
		differs := slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name+".", path) })
		if _, err := strconv.Atoi(part); err == nil || differs {
			return strings.Join(parts[:i+1], ".")
		}
	}
	return names[0]
}

// globsFor returns a few quoted globs that together match all of some names, and none of the others.
func globsFor(names, others []string) (globs []string) {
	for len(names) > 0 {
		glob, matches := names[0], func(name string) bool { return name == names[0] }
		parts, most := strings.Split(names[0], "."), 1
		for i := 1; i < len(parts); i++ {
			for _, try := range []struct {
				text, star string
				has        func(string, string) bool
			}{{"." + parts[i] + ".", "*", strings.Contains}, {"." + strings.Join(parts[i:], "."), "",
				strings.HasSuffix}} {
				has := func(name string) bool { return try.has(name, try.text) }
				count := len(names) - len(slices.DeleteFunc(slices.Clone(names), has))
				if count > most && has(names[0]) && !slices.ContainsFunc(others, has) {
					glob, matches, most = "*"+try.text+try.star, has, count
				}
			}
		}
		globs, names = append(globs, strconv.Quote(glob)), slices.DeleteFunc(slices.Clone(names), matches)
	}
	return globs
}
