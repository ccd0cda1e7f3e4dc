package build

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A cursor hands out aligned slots, one after another.
type cursor struct{ end, align int }

func (c *cursor) take(bytes int) launch.Slot {
	slot := launch.Slot{Offset: c.end, Bytes: bytes}
	c.end += (bytes + c.align - 1) / c.align * c.align
	return slot
}

// layOut places everything that the planner does not: variables, constants, the device's reserved bytes, and each
// routine's inputs and results. Unless resident is nil, the variables that it lacks go to the second space.
func (p *Plan) layOut(resident map[*graph.Var]bool) {
	l, routines := &launch.Program{Precision: p.Launch.Precision, Places: p.Launch.Places}, p.Routines
	at, away := cursor{align: p.target.Align}, cursor{align: p.target.Align}
	slots := map[*graph.Var]launch.Slot{}
	p.resident = resident
	for _, v := range p.Program.Vars {
		holder, space := p.Program.Holder(v), &at
		if p.IsOffloaded(v) {
			space = &away
		}
		if _, taken := slots[holder]; !taken {
			slots[holder] = space.take(v.Bytes())
		}
		l.Vars = append(l.Vars,
			launch.Variable{Name: v.Name, Type: v.Type, Slot: slots[holder], Offloaded: space == &away})
	}
	p.Launch, p.slotsBase, l.Offloaded = l, away.end, away.end
	placed := map[string]bool{}
	inputs := 0 // the most bytes that any routine's inputs take
	for _, r := range routines {
		for _, b := range r.Sequence.Buffers {
			if b.Home.Kind == kernel.InConstant && !placed[b.Home.Data] {
				placed[b.Home.Data] = true
				slot := at.take(len(b.Home.Data))
				l.Constants = append(l.Constants, launch.Constant{Offset: slot.Offset, Data: b.Home.Data})
			}
		}
		r.placeInputsAndResults(cursor{align: at.align}) // only to measure them; they are placed again below
		inputs = max(inputs, r.slots.In.Bytes)
	}
	l.Reserved = at.take(p.target.Reserved(inputs))
	for _, r := range routines {
		r.placeInputsAndResults(at)
	}
}

// placeInputsAndResults places those at the cursor, and the routine's planned region after them. The
// cursor is a copy, so all routines share the same bytes.
func (r *Routine) placeInputsAndResults(at cursor) {
	s := launch.Routine{Name: r.Name, Counters: at.take(graph.CountType.Bytes())}
	for _, field := range r.Inputs {
		s.Inputs = append(s.Inputs, at.take(field.Bytes()))
	}
	s.In = launch.Slot{Offset: s.Counters.Offset, Bytes: at.end - s.Counters.Offset}
	s.Out.Offset = at.end
	for _, result := range r.Results {
		s.Results = append(s.Results, at.take(result.Node.Bytes()))
	}
	s.Out.Bytes = at.end - s.Out.Offset
	r.slots, r.Base = s, at.end
}

// withoutGiven leaves out the initial values that are there already: those in shared memory, and zeros, which an arena
// starts as.
func withoutGiven(p *program.Program, g *graph.Graph) *graph.Graph {
	g = new(*g)
	g.Assigns = slices.DeleteFunc(slices.Clone(g.Assigns), func(n *graph.Node) bool {
		value, constant := graph.ConstValue(n.In[1])
		return constant && value == 0 && graph.Is[graph.Read](n.In[0]) || p.Shares[graph.VarOf(n)] != nil
	})
	return g
}

// withoutNewLiterals replaces each literal of short that full lacks by a concatenation of scalars. The arena
// was planned before the short batch's size was known, so it has no place for that batch's own constants.
func withoutNewLiterals(short, full *graph.Graph) *graph.Graph {
	placed := map[graph.Op]bool{}
	for _, n := range full.Nodes() {
		if graph.Is[graph.Literal](n) {
			placed[n.Op] = true
		}
	}
	return graph.RewriteAsBuilt(short, func(r *graph.Rewriter, n *graph.Node) *graph.Node {
		literal, ok := n.Op.(graph.Literal)
		if !ok || placed[literal] || literal.Data == "" {
			return nil
		}
		values := tensor.Tensor{Type: n.Type, Data: []byte(literal.Data)}
		numbers := make([]*graph.Node, n.Shape.Elements())
		for i := range numbers {
			numbers[i] = r.Full(tensor.Type{DType: n.DType, Shape: tensor.Shape{1}}, values.At(i))
		}
		return r.Reshape(r.Concat(0, numbers...), n.Shape)
	})
}
