package builtin

import (
	"slices"
	"strings"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A term is a tensor with a label for each axis. A label is a letter of the equation or, for the axes of `...`, a
// number below 'A': 1 for the last of them, 2 for the one before, and so on.
type term struct {
	x      node
	labels []byte
}

// einsum contracts its operands two at a time, from left to right.
func einsum(c *call) Value {
	equation := strings.ReplaceAll(c.string("equation"), " ", "")
	left, right, explicit := strings.Cut(equation, "->")
	c.values[1] = c.list("operands") // a single operand becomes a list of one
	operands, inputs := c.tensors("operands"), strings.Split(left, ",")
	if len(inputs) != len(operands) {
		panic(mistake("einsum: %q has %s, but there are %s",
			equation, plural(len(inputs), "term"), plural(len(operands), "tensor")))
	}
	terms, unnamed := make([]term, len(operands)), 0
	for i, x := range operands {
		spare := max(x.Rank()-len(strings.ReplaceAll(inputs[i], "...", "")), 0)
		terms[i], unnamed = term{c.as(x, arithmeticType(x)), parseLabels(inputs[i], spare)}, max(unnamed, spare)
		if len(terms[i].labels) != x.Rank() {
			panic(mistake("einsum: %q names %s, but its tensor is %v",
				inputs[i], plural(len(terms[i].labels), "axis"), x.Type))
		}
	}
	if !explicit {
		right = implicitOutput(left)
	}
	output, sizes := parseLabels(right, unnamed), labelSizes(terms)
	for i, label := range output {
		if _, ok := sizes[label]; !ok || slices.Contains(output[:i], label) {
			panic(mistake("einsum: the result of %q has `%c`, which must be in a term, and only once in the result",
				equation, label))
		}
	}
	for i, t := range terms {
		terms[i] = c.withUniqueLabels(t, sizes)
	}
	result := terms[0]
	for i, t := range terms[1:] {
		needed := slices.Clone(output)
		for _, later := range terms[i+2:] {
			needed = append(needed, later.labels...)
		}
		result = c.contract(result, t, needed)
	}
	return c.Reshape(c.permuteTo(c.sumTo(result, output), output), sizesOf(output, sizes))
}

// parseLabels returns the labels of one term, in which `...` stands for `unnamed` axes.
func parseLabels(text string, unnamed int) []byte {
	before, after, ellipsis := strings.Cut(text, "...")
	if strings.ContainsFunc(before+after, func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }) {
		panic(mistake("einsum: the term %q may hold only letters and one `...`", text).
			withHelp(`write an equation such as "bij,bjk->bik"`))
	}
	labels := []byte(before)
	for ; ellipsis && unnamed > 0; unnamed-- {
		labels = append(labels, byte(unnamed))
	}
	return append(labels, after...)
}

// implicitOutput is `...` and the letters that appear once, in alphabetical order.
func implicitOutput(inputs string) string {
	once := slices.DeleteFunc([]byte(inputs), func(b byte) bool {
		return b < 'A' || strings.Count(inputs, string(b)) > 1
	})
	slices.Sort(once)
	return "..." + string(once)
}

// labelSizes returns the size of each label. A size of 1 broadcasts between terms, but not within one.
func labelSizes(terms []term) map[byte]int {
	sizes, from := map[byte]int{}, map[byte]node{}
	for _, t := range terms {
		for axis, label := range t.labels {
			size, known := t.x.Shape[axis], from[label]
			repeated := slices.Index(t.labels, label)
			if known != nil && size != sizes[label] && size != 1 && sizes[label] != 1 || t.x.Shape[repeated] != size {
				name := "..."
				if label >= 'A' {
					name = string(label)
				}
				panic(mistake("einsum: `%s` is %d in %v, but %d in %v", name, sizes[label], known.Type, size, t.x.Type))
			}
			if known == nil || size != 1 {
				sizes[label], from[label] = size, t.x
			}
		}
	}
	return sizes
}

func sizesOf(labels []byte, sizes map[byte]int) tensor.Shape {
	shape := make(tensor.Shape, len(labels))
	for i, label := range labels {
		shape[i] = sizes[label]
	}
	return shape
}

// withUniqueLabels drops the axes that broadcast, and takes the diagonal of those that share a label.
func (c *call) withUniqueLabels(t term, sizes map[byte]int) term {
	all, strides := t.labels, t.x.Shape.Strides()
	var labels []byte
	for axis, label := range all {
		if t.x.Shape[axis] == sizes[label] && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	shape := sizesOf(labels, sizes)
	if shape.Elements() == t.x.Shape.Elements() {
		return term{c.Reshape(t.x, shape), labels}
	}
	index := c.i32(0)
	for axis, label := range all {
		if i := slices.Index(labels, label); i >= 0 {
			index = c.add(index, c.mul(c.Positions(shape, i), c.i32(strides[axis])))
		}
	}
	return term{c.take(c.flat(t.x), 0, index), labels}
}

// filter returns the labels of t that are in others if shared is true, and those that are not if it is false.
func (t term) filter(others []byte, shared bool) []byte {
	return slices.DeleteFunc(slices.Clone(t.labels), func(label byte) bool {
		return slices.Contains(others, label) != shared
	})
}

// sumTo sums over the axes whose labels are not needed.
func (c *call) sumTo(t term, needed []byte) term {
	var axes graph.Axes
	for axis, label := range t.labels {
		if !slices.Contains(needed, label) {
			axes |= graph.AxesOf(axis)
		}
	}
	return term{c.dropAxes(c.Reduce(graph.Add, t.x, axes), axes), t.filter(needed, true)}
}

func (c *call) permuteTo(t term, labels []byte) node {
	order := make([]int, len(labels))
	for i, label := range labels {
		order[i] = slices.Index(t.labels, label)
	}
	return c.Permute(t.x, order...)
}

// contract multiplies two terms and sums over the axes that are not needed, as one matrix product: [batch..., rows,
// inner] @ [batch..., inner, columns].
func (c *call) contract(a, b term, needed []byte) term {
	a = c.sumTo(a, slices.Concat(needed, b.labels))
	b = c.sumTo(b, slices.Concat(needed, a.labels))
	shared := term{labels: a.filter(b.labels, true)}
	batch, inner := shared.filter(needed, true), shared.filter(needed, false)
	rows, columns := a.filter(b.labels, false), b.filter(a.labels, false)
	sizes := labelSizes([]term{a, b})
	matrices := func(t term, rows, columns []byte) node {
		shape := append(sizesOf(batch, sizes), sizesOf(rows, sizes).Elements(), sizesOf(columns, sizes).Elements())
		return c.Reshape(c.permuteTo(t, slices.Concat(batch, rows, columns)), shape)
	}
	labels := slices.Concat(batch, rows, columns)
	product := c.matrixProduct(matrices(a, rows, inner), matrices(b, inner, columns))
	return term{c.Reshape(product, sizesOf(labels, sizes)), labels}
}
