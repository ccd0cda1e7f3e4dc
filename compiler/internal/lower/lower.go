package lower

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// A Program is a graph's operations, in order.
type Program struct {
	Ops      []*Op
	Counters *Value
}

// Options are what a graph is lowered for.
type Options struct {
	Target    kernel.Target
	Precision kernel.Precision
	// The methods that a back end may choose: see kernel.Conv and kernel.Attention.
	Winograd, WholeHeads bool

	Kernels     *kernel.Set
	CompileBody func(*graph.Graph, *Frame) *kernel.Sequence
	Frame       *Frame // if the graph is a loop's body
}

type lowering struct {
	Program
	Options

	node        *graph.Node // the one being lowered
	refs        []Ref       // by node ID
	uses        []int       // by node ID: how many operands and results it is
	mayWait     []bool      // by node ID: see apply
	onlyRounded []bool      // by node ID: see findRounded

	casts     map[*Value]*Value // the latest copy of each value in its other type
	copies    map[copyKey]Ref
	snapshots map[*Op]*Op // by the operation that they must precede

	// By the node of a loop:
	loops   map[*graph.Node]*repetition
	taped   map[*graph.Node][]int       // its outputs that are on its tape
	sources map[*graph.Node]*graph.Node // the loop whose tape it reads
}

// A copyKey names a node's row-major copy. For an input or a parameter, each phase makes its own: the original
// stays in memory anyway, so a new copy is better than keeping one.
type copyKey struct {
	node  *graph.Node
	phase graph.Phase
}

// Graph lowers a graph that graph.Rewrite has cleaned.
func Graph(g *graph.Graph, options Options) *Program {
	nodes := g.Nodes()
	l := &lowering{
		Options: options, casts: map[*Value]*Value{}, copies: map[copyKey]Ref{}, snapshots: map[*Op]*Op{},
	}
	l.Counters = &Value{Buffer: kernel.Buffer{Type: graph.CountType, Home: kernel.Home{Kind: kernel.InCounters}}}
	if l.Frame != nil && l.Frame.Counters >= 0 {
		l.Counters = l.Frame.Inputs[l.Frame.Counters].Value
	}
	if len(nodes) == 0 {
		return &l.Program
	}
	count := nodes[len(nodes)-1].ID + 1
	l.refs, l.uses = make([]Ref, count), make([]int, count)
	for _, n := range nodes {
		for _, in := range n.In {
			l.uses[in.ID]++
		}
	}
	results := map[*graph.Node][]int{}
	for i, r := range g.Results {
		l.uses[r.Node.ID]++
		results[r.Node] = append(results[r.Node], i)
	}
	l.findRounded(nodes)
	l.findWaiting(nodes)
	l.findTapes(nodes)
	for _, n := range nodes {
		l.node = n
		l.refs[n.ID] = l.lower(n)
		for _, i := range results[n] {
			if l.Frame == nil && n.Bytes() > 0 {
				l.copyInto(l.home(kernel.Home{Kind: kernel.InResult, Index: i}), l.ref(n), n.Shape, nil)
			} else if l.Frame != nil && i >= l.Frame.Carries {
				l.copyInto(l.Frame.Results[i], l.ref(n), n.Shape, nil)
			}
		}
	}
	if l.Frame != nil {
		l.finishBody(g)
	} else {
		l.placeSnapshots()
	}
	return new(l.Program) // a copy, so that the graph and the tables by node need not outlive this
}

// lower emits the operations of a node, and returns where its value is.
func (l *lowering) lower(n *graph.Node) Ref {
	switch op := n.Op.(type) {
	case graph.Const:
		return Ref{Generator: n, Strides: make([]int, n.Rank())}
	case graph.Iota, graph.Random:
		return Ref{Generator: n, Strides: stridesIn(n.Shape, rowMajor(n.Rank()))}
	case graph.Counters:
		return Ref{Value: l.Counters, Strides: []int{1}}
	case graph.Literal:
		return l.home(kernel.Home{Kind: kernel.InConstant, Data: op.Data})
	case graph.Input:
		if l.Frame != nil {
			return l.bodyInput(n, op.Field)
		}
		return l.home(kernel.Home{Kind: kernel.InInput, Index: op.Field})
	case graph.Read:
		return l.version(op.Var)
	case graph.Assign:
		return l.assign(n, op)
	case graph.AssignBlocks:
		return l.assignBlocks(n, op)
	case graph.Reshape, graph.Permute, graph.Expand, graph.Slice:
		r, ok := l.refs[n.In[0].ID].through(n)
		if x := n.In[0]; !ok {
			from := l.ref(x)
			r, _ = l.copyOf(from, copiedType(x, from), from.orderFor(x.Shape, n.Shape)).through(n)
		}
		return r
	case graph.Fn:
		if op == graph.Round {
			return l.round(n)
		}
		return l.apply(n)
	case graph.Gather:
		return l.gather(n, op)
	case graph.Reduce:
		return l.reduce(n, op)
	case graph.Concat:
		return l.concat(n, op)
	case graph.AddAt:
		return l.addAt(n, op)
	}
	return l.heavy(n)
}

// ref is how the operation being made reads a node. If its value has been overwritten, that is a snapshot.
func (l *lowering) ref(n *graph.Node) Ref { return l.current(l.refs[n.ID]) }

func (l *lowering) current(r Ref) Ref {
	if r.Value != nil && r.Value.Next != nil {
		r.Value = l.snapshot(r.Value)
	}
	return r
}

func (l *lowering) operands(n *graph.Node) []Ref {
	refs := make([]Ref, len(n.In))
	for i, in := range n.In {
		refs[i] = l.ref(in)
	}
	return refs
}

// newValue returns a ref to all of a new value, laid out in the given order.
func (l *lowering) newValue(t tensor.Type, order []int) Ref {
	v := &Value{Buffer: kernel.Buffer{Type: t, Op: l.node.Op.Name(), Site: l.node.Site}}
	return Ref{Value: v, Strides: stridesIn(t.Shape, order)}
}

// home returns a ref to a new value for the current node, at a fixed place.
func (l *lowering) home(home kernel.Home) Ref {
	r := l.newValue(l.node.Type, rowMajor(l.node.Rank()))
	r.Value.Home = home
	return r
}

// version returns a ref to a new version of a variable.
func (l *lowering) version(v *graph.Var) Ref {
	r := l.home(kernel.Home{Kind: kernel.InVar, Var: v})
	r.Value.DType = v.DType
	return r
}

// emit appends an operation whose operands and results are set.
func (l *lowering) emit(op *Op) {
	if op.Out == nil {
		op.Out = []*Value{op.Dest.Value}
	}
	op.DType, op.Rounds = op.Out[0].DType.Computed(), l.rounds(op)
	op.Site, op.Index = l.node.Site, len(l.Ops)
	op.link()
	l.Ops = append(l.Ops, op)
}

// link records op in the values that it reads, makes and overwrites.
func (op *Op) link() {
	for _, r := range op.In {
		if r.Value != nil {
			r.Value.Readers = append(r.Value.Readers, op)
		}
	}
	for _, v := range op.Out {
		v.Def = op
	}
	if op.Over != nil {
		op.Over.Next = op
	}
}

func (l *lowering) gather(n *graph.Node, g graph.Gather) Ref {
	table := l.inMemory(n.In[0])
	step := table.Strides[g.Axis]
	table.Strides = slices.Clone(table.Strides)
	table.Strides[g.Axis] = 0
	return l.elementwise(&Op{Kind: Gather, Step: step, Size: n.In[0].Shape[g.Axis], In: []Ref{table, l.ref(n.In[1])}})
}
