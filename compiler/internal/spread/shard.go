package spread

import (
	"math"
	"slices"

	"tc/compiler/internal/rewrite"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A form is how the ranks hold a value.
type form uint8

const (
	// replicated: each rank has all of it.
	replicated form = iota
	// sharded: its elements, with padding, form a matrix [ranks, n], and each rank has its own row.
	sharded
	// partialSum: it is the sum of one term from each rank.
	partialSum
)

// Shard gives each rank a part of every summed gradient, and of all that follows from those element by element,
// the optimizers' state included. Any other operation has its operands gathered first. So every optimizer
// computes what it did before, and the usual ones gather only the new parameters.
func Shard(p *program.Program) {
	if p.Rank == nil {
		return
	}
	main, updates := p.Train.Main(), p.Train.FullVariants()
	elsewhere := map[*graph.Var]bool{} // used by another routine, which needs all of it
	for _, r := range p.Routines() {
		if !slices.Contains(updates, r.Variant) && r.Graph != p.InitOptimizers {
			for _, n := range r.Nodes() {
				elsewhere[graph.VarOf(n)] = true
			}
		}
	}
	for more := true; more; { // until nothing changes, since one state may be computed from another
		forms := formsOf(main.Nodes(), p.Ranks)
		more = false
		for _, n := range main.Assigns {
			v := graph.VarOf(n)
			if v.Kind == graph.OptimizerState && v.Whole == nil && forms[n.In[1]] == sharded && !elsewhere[v] {
				v.Whole, v.Shape, more = v.Shape, partShape(v.Shape, p.Ranks), true
			}
		}
	}
	for _, v := range updates {
		v.Graph = shard(p, v.Graph)
	}
	p.InitOptimizers = shard(p, rewrite.Clean(p.InitOptimizers))
}

func partShape(whole tensor.Shape, ranks int) tensor.Shape {
	return tensor.Shape{1, (whole.Elements() + ranks - 1) / ranks}
}

// formsOf decides each node's form. One that is missing from the map is replicated.
func formsOf(nodes []*graph.Node, ranks int) map[*graph.Node]form {
	forms := map[*graph.Node]form{}
	// A sum in parts has other bits than a whole one. That is worth it only for the norm of the gradients themselves.
	ofVariables := map[*graph.Node]bool{}
	for _, n := range nodes {
		elements := n.Shape.Elements()
		ofVariables[n] = graph.VarOf(n) != nil || !graph.Is[graph.Collective](n) &&
			slices.ContainsFunc(n.In, func(in *graph.Node) bool { return ofVariables[in] })
		switch op := n.Op.(type) {
		case graph.Collective:
			// Positions in the padded value must fit an i32.
			if n.Stage == graph.Backward && elements >= ranks && elements <= math.MaxInt32-ranks {
				forms[n] = sharded
			}
		case graph.Read, graph.Assign:
			if graph.VarOf(n).Whole != nil {
				forms[n] = sharded
			}
		case graph.Fn:
			if slices.ContainsFunc(n.In, func(in *graph.Node) bool { return forms[in] == sharded }) {
				forms[n] = sharded
			} else if op == graph.Add && forms[n.In[0]] == partialSum && forms[n.In[1]] == partialSum {
				forms[n] = partialSum
			}
		case graph.Reduce:
			if op.Fn == graph.Add && elements == 1 && n.DType == tensor.F32 && !ofVariables[n] &&
				forms[n.In[0]] == sharded {
				forms[n] = partialSum
			} else if op.Fn != graph.Add && isRowByRow(n.In[0], n, ranks) && forms[n.In[0]] == sharded {
				forms[n] = sharded
			}
		case graph.Expand:
			if isRowByRow(n, n.In[0], ranks) && forms[n.In[0]] == sharded {
				forms[n] = sharded
			}
		case graph.Reshape:
			forms[n] = forms[n.In[0]]
		}
	}
	return forms
}

// isRowByRow reports whether narrow has one element for each row of wide, and each rank has whole rows. Such are the
// scales of a state in blocks.
func isRowByRow(wide, narrow *graph.Node, ranks int) bool {
	last := wide.Rank() - 1
	return last > 0 && slices.Equal(wide.Shape[:last], narrow.Shape[:last]) && narrow.Shape[last] == 1 &&
		narrow.Shape.Elements()%ranks == 0
}

type sharding struct {
	*graph.Rewriter // Get returns each node in the form that forms gives it
	program         *program.Program
	forms           map[*graph.Node]form
	parts           map[*graph.Node]*graph.Node // this rank's row of each node that is not sharded
}

func shard(p *program.Program, g *graph.Graph) *graph.Graph {
	nodes := g.Nodes()
	s := &sharding{graph.NewRewriterAsBuilt(nodes), p, formsOf(nodes, p.Ranks), map[*graph.Node]*graph.Node{}}
	for _, n := range nodes {
		s.Site = n.Site
		s.Set(n, s.remake(n))
	}
	out := s.Graph(g)
	for i, result := range g.Results {
		s.Site = result.Node.Site
		out.Results[i].Node = s.whole(result.Node)
	}
	return out
}

// remake copies an old node, in its form.
func (s *sharding) remake(n *graph.Node) *graph.Node {
	switch op := n.Op.(type) {
	case graph.Read:
		return s.Read(op.Var)
	case graph.Assign:
		if s.forms[n] == sharded {
			s.Assign(op.Var, s.part(n.In[1]))
			return s.Read(op.Var)
		}
	}
	switch form := s.forms[n]; {
	case form == replicated:
		return s.Remake(n, s.whole)
	case graph.Is[graph.Collective](n):
		return s.Collective(graph.ReduceScatter, s.rows(s.whole(n.In[0])), s.program.Ranks)
	case graph.Is[graph.Expand](n), graph.Is[graph.Reduce](n) && form == sharded:
		return s.applyToRows(n)
	case graph.Is[graph.Reduce](n):
		return s.Reshape(s.Reduce(graph.Add, s.withoutPadding(n.In[0]), graph.AxesOf(1)), n.Shape)
	case form == partialSum:
		return s.Copy(n)
	case graph.Is[graph.Reshape](n):
		return s.Get(n.In[0])
	}
	return s.applyToParts(n)
}

func (s *sharding) applyToParts(n *graph.Node) *graph.Node {
	in := make([]*graph.Node, len(n.In))
	for i, x := range n.In {
		in[i] = s.part(x)
	}
	if n.Op == graph.Cast {
		return s.Cast(in[0], n.DType)
	}
	return s.Apply(n.Op.(graph.Fn), in...)
}

// applyToRows reduces or expands the last axis of this rank's rows.
func (s *sharding) applyToRows(n *graph.Node) *graph.Node {
	last := n.Rank() - 1
	rows := n.Shape[:last].Elements() / s.program.Ranks
	x := s.Reshape(s.Get(n.In[0]), tensor.Shape{rows, n.In[0].Shape[last]})
	if reduce, ok := n.Op.(graph.Reduce); ok {
		x = s.Reduce(reduce.Fn, x, graph.AxesOf(1))
	}
	return s.Reshape(s.Expand(x, tensor.Shape{rows, n.Shape[last]}), partShape(n.Shape, s.program.Ranks))
}

// whole returns all of an old node. Asking twice costs nothing, since equal nodes merge.
func (s *sharding) whole(n *graph.Node) *graph.Node {
	x := s.Get(n)
	switch s.forms[n] {
	case partialSum:
		return s.Collective(graph.AllReduce, x, s.program.Ranks)
	case sharded:
		all := s.Collective(graph.AllGather, s.Cast(x, tensor.Promote(x.DType, tensor.I32)), s.program.Ranks)
		all = s.Slice(s.Reshape(all, tensor.Shape{all.Shape.Elements()}), 0, 0, n.Shape.Elements(), 1)
		return s.Cast(s.Reshape(all, n.Shape), n.DType)
	}
	return x
}

// part returns this rank's row of an old node. What an update computes element by element from
// whole values, a parameter's decay say, is computed for that row alone.
func (s *sharding) part(n *graph.Node) *graph.Node {
	if s.forms[n] == sharded {
		return s.Get(n)
	}
	if s.parts[n] == nil {
		switch {
		case graph.Is[graph.Fn](n) && n.Stage == graph.Update:
			s.parts[n] = s.applyToParts(n)
		case graph.Is[graph.Reshape](n):
			s.parts[n] = s.part(n.In[0])
		default:
			s.parts[n] = s.ownRow(s.whole(n))
		}
	}
	return s.parts[n]
}

func (s *sharding) ownRow(x *graph.Node) *graph.Node {
	ranks, elements := s.program.Ranks, x.Shape.Elements()
	shape := partShape(x.Shape, ranks)
	switch {
	case graph.Is[graph.Const](x):
		return s.Full(tensor.Type{DType: x.DType, Shape: shape}, x.Op.(graph.Const).Value())
	case graph.Is[graph.Expand](x) && x.In[0].Shape.Elements() == 1:
		return s.Expand(s.Reshape(x.In[0], tensor.Shape{1, 1}), shape)
	case graph.Is[graph.Iota](x):
		return s.positions(shape)
	case elements%ranks == 0:
		return s.Gather(s.rows(x), s.Reshape(s.Read(s.program.Rank), tensor.Shape{1, 1}), 0)
	}
	// Gather clamps its index, so the padding repeats the last element.
	return s.Gather(s.Reshape(x, tensor.Shape{1, elements}), s.positions(shape), 1)
}

// rows lays a new node out with a row for each rank.
func (s *sharding) rows(x *graph.Node) *graph.Node {
	ranks, elements := s.program.Ranks, x.Shape.Elements()
	length := partShape(x.Shape, ranks)[1]
	padding := s.Full(tensor.Type{DType: x.DType, Shape: tensor.Shape{ranks*length - elements}}, 0)
	if padding.Shape[0] > 0 {
		x = s.Concat(0, s.Reshape(x, tensor.Shape{elements}), padding)
	}
	return s.Reshape(x, tensor.Shape{ranks, length})
}

// positions says where in the whole each element of this rank's part lies.
func (s *sharding) positions(part tensor.Shape) *graph.Node {
	first := s.Apply(graph.Mul, s.Read(s.program.Rank), s.Scalar(tensor.I32, float64(part[1])))
	return s.Apply(graph.Add, s.Positions(part, 1), first)
}

// withoutPadding returns this rank's row of a sharded old node, with zeros in the padding.
func (s *sharding) withoutPadding(n *graph.Node) *graph.Node {
	x, elements := s.Get(n), n.Shape.Elements()
	if elements%s.program.Ranks == 0 {
		return x
	}
	inside := s.Apply(graph.Less, s.positions(x.Shape), s.Scalar(tensor.I32, float64(elements)))
	return s.Apply(graph.Where, inside, x, s.Scalar(x.DType, 0))
}
