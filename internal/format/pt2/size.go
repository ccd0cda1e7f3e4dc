package pt2

// This file evaluates sizes that were exported as dynamic.

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Size is a number, or a formula of the symbols that stand for dynamic axes.
type Size struct {
	Example int    // its value for the example inputs
	formula string // in SymPy's srepr, such as Mul(Integer(4), Symbol('s0', positive=True)); "" for a number
}

// UnmarshalJSON decodes the schema's SymInt.
func (s *Size) UnmarshalJSON(text []byte) error {
	type number struct {
		Value int `json:"as_int"`
	}
	var union struct {
		number
		Symbolic *struct {
			Formula string `json:"expr_str"`
			Hint    number
		} `json:"as_expr"`
	}
	err := json.Unmarshal(text, &union)
	*s = Size{Example: union.Value}
	if union.Symbolic != nil {
		*s = Size{union.Symbolic.Hint.Value, union.Symbolic.Formula}
	}
	return err
}

var symbolPattern = regexp.MustCompile(`Symbol\('(\w+)'[^)]*\)`)

// Symbols lists those that the size depends on.
func (s Size) Symbols() (names []string) {
	for _, match := range symbolPattern.FindAllStringSubmatch(s.formula, -1) {
		names = append(names, match[1])
	}
	return names
}

// dependsOnValues reports whether the size has an "unbacked" symbol, whose value only a run can tell.
func (s Size) dependsOnValues() bool { return strings.Contains(s.formula, "Symbol('u") }

// Bindings are the values of symbols.
type Bindings map[string]int

// Value evaluates a size. It fails for a symbol that is not bound, and for a function that it does not know.
func (b Bindings) Value(s Size) (int, bool) {
	const longest = 1 << 14
	if s.formula == "" || len(s.formula) > longest {
		return s.Example, s.formula == ""
	}
	// Without its symbols' attributes, an srepr is also an expression of Go.
	tree, err := parser.ParseExpr(symbolPattern.ReplaceAllString(s.formula, "$1"))
	if err != nil {
		return 0, false
	}
	v := b.evaluate(tree)
	return int(v), v == math.Trunc(v) && math.Abs(v) < 1<<53
}

// folds are SymPy's and PyTorch's functions, of two or more numbers.
var folds = map[string]func(a, b float64) float64{
	"Add": func(a, b float64) float64 { return a + b }, "Mul": func(a, b float64) float64 { return a * b },
	"FloorDiv": floorDiv, "CleanDiv": floorDiv, "Mod": modulo, "PythonMod": modulo,
	"Max": math.Max, "Min": math.Min, "Pow": math.Pow, "PowByNatural": math.Pow,
}

func floorDiv(a, b float64) float64 { return math.Floor(a / b) }
func modulo(a, b float64) float64   { return a - b*floorDiv(a, b) }

// evaluate returns NaN for what it does not know.
func (b Bindings) evaluate(x ast.Expr) float64 {
	switch x := x.(type) {
	case *ast.Ident:
		if v, ok := b[x.Name]; ok {
			return float64(v)
		}
	case *ast.BasicLit:
		if v, err := strconv.ParseFloat(x.Value, 64); err == nil {
			return v
		}
	case *ast.UnaryExpr:
		if x.Op == token.SUB {
			return -b.evaluate(x.X)
		}
	case *ast.CallExpr:
		name, _ := x.Fun.(*ast.Ident)
		if name == nil || len(x.Args) == 0 || name.Name != "Integer" && folds[name.Name] == nil {
			break
		}
		v := b.evaluate(x.Args[0])
		for i := 1; i < len(x.Args) && name.Name != "Integer"; i++ {
			v = folds[name.Name](v, b.evaluate(x.Args[i]))
		}
		return v
	}
	return math.NaN()
}

// Match reports whether an input's size can be the given one, and binds its symbol if that is new. PyTorch lets such
// a size be only a linear function of one symbol.
func (b Bindings) Match(s Size, given int) bool {
	unbound := slices.DeleteFunc(s.Symbols(), func(name string) bool { _, ok := b[name]; return ok })
	if len(unbound) > 0 {
		name := unbound[0]
		b[name] = 0
		start, _ := b.Value(s)
		b[name] = 1
		if next, _ := b.Value(s); next != start {
			b[name] = (given - start) / (next - start)
		}
	}
	v, ok := b.Value(s)
	return ok && v == given
}

// A Range is the values for which a symbol was exported. A nil bound is open.
type Range struct {
	Min *int `json:"min_val"`
	Max *int `json:"max_val"`
}

// Has follows PyTorch, which takes 0 and 1 where the least size is 2: export assumes that of every dynamic axis.
func (r Range) Has(v int) bool {
	return (r.Min == nil || *r.Min <= 2 || v >= *r.Min) && (r.Max == nil || v <= *r.Max)
}

func (r Range) String() string {
	var bounds []string
	if r.Min != nil {
		bounds = append(bounds, "at least "+strconv.Itoa(*r.Min))
	}
	if r.Max != nil {
		bounds = append(bounds, "at most "+strconv.Itoa(*r.Max))
	}
	return strings.Join(bounds, " and ")
}
