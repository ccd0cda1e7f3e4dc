package builtin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A side is half of an einops pattern: for each axis, the names of its factors. "b (h d)" is [[b], [h, d]].
type side [][]string

var patternToken = regexp.MustCompile(`\.\.\.|[\pL\pN_]+|\S`)

// rearrange reshapes x to one axis for each name, permutes those axes, and merges them into the result's.
func rearrange(c *call) Value {
	var x node
	if _, ok := c.arg("x").([]Value); ok {
		x = c.stack(c.tensors("x"), 0)
	} else {
		x = c.tensor("x")
	}
	pattern := c.string("pattern")
	left, right, ok := strings.Cut(pattern, "->")
	if !ok {
		panic(mistake("rearrange: the pattern %q has no `->`", pattern).
			withHelp(`write a pattern such as "b t (h d) -> b h t d"`))
	}
	unnamed := max(x.Rank()-len(parseSide(left, 0)), 0)
	from, to := parseSide(left, unnamed), parseSide(right, unnamed)
	if len(from) != x.Rank() {
		panic(mistake("rearrange: %q names %s, but the tensor is %v",
			strings.TrimSpace(left), plural(len(from), "axis"), x.Type))
	}
	names, wanted := slices.Concat(from...), slices.Concat(to...)
	for _, name := range slices.Concat(names, wanted) {
		if !slices.Contains(names, name) || !slices.Contains(wanted, name) {
			panic(mistake("rearrange: `%s` is on only one side of %q", strings.TrimLeft(name, "0123456789"), pattern).
				withHelp("rearrange keeps every element; add axes with expand, and remove them with sum or mean"))
		}
	}
	sizes := c.axisSizes(x, from)
	parts, order, shape := make(tensor.Shape, len(names)), make([]int, len(names)), unitShape(len(to))
	for i, name := range names {
		parts[i], order[slices.Index(wanted, name)] = sizes[name], i
	}
	for axis, group := range to {
		for _, name := range group {
			shape[axis] *= sizes[name]
		}
	}
	return c.Reshape(c.Permute(c.Reshape(x, parts), order...), shape)
}

// parseSide parses one side of a pattern. `...` stands for `unnamed` axes, which get the names "0...", "1..." and
// so on.
func parseSide(text string, unnamed int) side {
	bad := func(format string, args ...any) *Error {
		return mistake("rearrange: in %q, %s", strings.TrimSpace(text), fmt.Sprintf(format, args...))
	}
	var groups side
	var seen []string
	open := false // inside parentheses
	add := func(names ...string) {
		if !open {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], names...)
	}
	for _, token := range patternToken.FindAllString(text, -1) {
		switch first := []rune(token)[0]; {
		case token == "(" && !open, token == "1":
			add()
			open = open || token == "("
			continue
		case token == ")" && open:
			open = false
			continue
		case slices.Contains(seen, token):
			panic(bad("`%s` appears twice", token))
		case token == "...":
			for i := range unnamed {
				add(fmt.Sprint(i, token))
			}
		case unicode.IsLetter(first) || first == '_':
			add(token)
		default:
			panic(bad("`%s` is out of place", token).
				withHelp("a side has names, 1, `...` and groups in parentheses; give a size by name, as in h = 8"))
		}
		seen = append(seen, token)
		if len(seen) > graph.MaxRank {
			panic(bad("there are more than %d axes", graph.MaxRank))
		}
	}
	if open {
		panic(bad("a `(` is not closed"))
	}
	return groups
}

// axisSizes finds the size of each name, from those given and the shape of x.
func (c *call) axisSizes(x node, from side) map[string]int {
	sizes, names := map[string]int{}, slices.Concat(from...)
	for _, arg := range c.extra {
		if !slices.Contains(names, arg.Name) {
			e := mistake("rearrange: the pattern has no axis `%s`", arg.Name)
			if meant := diag.Nearest(arg.Name, names); meant != "" {
				e = e.withHelp("did you mean `%s`?", meant)
			}
			panic(e)
		}
		sizes[arg.Name] = c.checkMin(arg.Name, c.toInt(arg.Name, arg.Value), 1)
	}
	for axis, group := range from {
		var given []int
		var free []string
		for _, name := range group {
			if size, ok := sizes[name]; ok {
				given = append(given, size)
			} else {
				free = append(free, name)
			}
		}
		switch size, known := x.Shape[axis], cappedProduct(given); {
		case len(free) > 1:
			panic(mistake("rearrange cannot tell the sizes of `%s` in axis %d of %v",
				strings.Join(free, "` and `"), axis, x.Type).
				withHelp("give all but one by name, as in %s = 2", free[0]))
		case len(free) == 0 && size != known:
			panic(mistake("rearrange: (%s) is %d, but axis %d of %v is %d",
				strings.Join(group, " "), known, axis, x.Type, size))
		case size%known != 0:
			panic(mistake("rearrange cannot split axis %d of %v into (%s): %d does not divide by %d",
				axis, x.Type, strings.Join(group, " "), size, known))
		case len(free) == 1:
			sizes[free[0]] = size / known
		}
	}
	return sizes
}
