package graph

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"tc/internal/ir/tensor"
)

// Limits on one tensor.
const (
	MaxRank     = 16
	MaxElements = 1 << 40
)

// A Misuse is what a Builder panics with when operands break a primitive's shape rule, or a
// tensor is over the limits. Whoever builds from a user's program recovers it.
type Misuse string

func (m Misuse) Error() string { return string(m) }

// require panics with a Misuse that names the operands' types, unless ok.
func require(ok bool, op string, operands ...*Node) {
	if !ok {
		types := make([]tensor.Type, len(operands))
		for i, n := range operands {
			types[i] = n.Type
		}
		panic(Misuse(fmt.Sprintf("%s cannot take %v", op, types)))
	}
}

// A Builder makes the nodes of one graph, and merges those that are equal.
type Builder struct {
	Site Site // given to each new node

	// simplify turns on the rules that look through an operand, such as folding two reshapes. They are off
	// until differentiation, since they could bypass a value that `grad` is later asked about.
	simplify bool

	count            int              // of nodes, and so the next ID
	differentiations int32            // how often Gradients has run
	byHash           map[uint64]*Node // all nodes; one whose hash is taken has the next free key
	repeats          map[*Node]int    // how often a heavy node was asked for again
	inputs           []Field
	checks           []Result       // and summaries
	current          map[*Var]*Node // the last Assign of each variable

	draws         *Node              // the counters of the innermost open loop, if any
	loopGradients map[string][]*Node // by the IDs of a loop and of its outputs' gradients
}

// NewBuilder starts a graph.
func NewBuilder() *Builder {
	return &Builder{
		byHash: map[uint64]*Node{}, repeats: map[*Node]int{}, current: map[*Var]*Node{},
		loopGradients: map[string][]*Node{},
	}
}

// Len is how many nodes have been made.
func (b *Builder) Len() int { return b.count }

var seed = maphash.MakeSeed()

// add returns the node for op, which is an earlier one if that is equal. A value of the backward pass never
// merges with one of the forward pass: it is recomputed on purpose, so that the forward value need not be kept.
// Nor does one in full precision merge with one that may be rounded.
func (b *Builder) add(op Op, t tensor.Type, in ...*Node) *Node {
	checkSize(t.Shape)
	if t.Shape.Elements() == 0 && len(in) > 0 {
		op, in = Const{}, nil
	}
	hash := maphash.Comparable(seed, op) + uint64(t.DType)
	mix := func(v int) { hash = (hash ^ hash>>29 ^ uint64(v)) * goldenRatio64 }
	for _, size := range t.Shape {
		mix(size)
	}
	for _, n := range in {
		mix(n.ID)
	}
	for ; b.byHash[hash] != nil; hash++ {
		n := b.byHash[hash]
		sameSite := len(in) == 0 ||
			n.Full == b.Site.Full && (n.Stage == Backward) == (b.Site.Stage == Backward) && n.pass() == b.Site.pass()
		if n.Op == op && slices.Equal(n.In, in) && n.Equal(t) && sameSite {
			if !b.simplify && IsHeavy(n) {
				b.repeats[n]++
			}
			return n
		}
	}
	n := &Node{ID: b.count, Op: op, In: slices.Clone(in), Type: t, Site: b.Site}
	n.Rounded = isRounded(n)
	b.count++
	b.byHash[hash] = n
	return n
}

// checkSize panics with a Misuse if a shape is negative or over the limits.
func checkSize(shape tensor.Shape) {
	if len(shape) > MaxRank {
		panic(Misuse(fmt.Sprintf("a tensor has at most %d axes, and this one would have %d", MaxRank, len(shape))))
	}
	elements := 1
	for _, size := range shape {
		if size < 0 {
			panic(Misuse(fmt.Sprintf("the shape %v has a negative size", shape)))
		}
		if size > MaxElements/elements {
			panic(Misuse(fmt.Sprintf("a tensor has at most 2^40 elements, and one of shape %v has more", shape)))
		}
		elements *= max(size, 1)
	}
}

// IsHeavy reports whether a node is a product, a convolution or attention.
func IsHeavy(n *Node) bool {
	switch n.Op.(type) {
	case MatMul, Conv, Attention, AttentionGrad:
		return true
	}
	return false
}

// Finish returns the graph of the index checks, the summaries, the results and all assignments.
func (b *Builder) Finish(results []Result) *Graph { return b.graph(slices.Concat(b.checks, results)) }

func (b *Builder) graph(results []Result) *Graph {
	assigns := slices.SortedFunc(maps.Values(b.current), byID)
	g := &Graph{Inputs: slices.Clone(b.inputs), Results: results, Assigns: assigns}
	for _, n := range slices.SortedFunc(maps.Keys(b.repeats), byID) {
		g.Merged = append(g.Merged, Merge{Origin: n.Origin, Op: n.Op.Name(), Times: b.repeats[n] + 1})
	}
	return g
}

func byID(a, b *Node) int { return a.ID - b.ID }
