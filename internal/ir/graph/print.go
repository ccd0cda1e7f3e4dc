package graph

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"strconv"
	"strings"

	"tc/internal/ir/tensor"
)

// Print writes a graph with a line for each node. The line ends with the node's origin, as place formats it:
//
//	v7: f32[4, 8] = matmul(v3, v6)  # forward, model.tl:9:12
//
// It leaves out nothing that compiling depends on, so the text can also be the graph's key in a cache.
func Print(w io.Writer, g *Graph, place func(*Origin) string) error {
	out := bufio.NewWriter(w)
	printIndented(out, g, place, "")
	return out.Flush()
}

func printIndented(out *bufio.Writer, g *Graph, place func(*Origin) string, indent string) {
	for _, field := range g.Inputs {
		fmt.Fprintf(out, "%sinput %s: %v\n", indent, field.Name, field.Type)
	}
	spellings := map[Op]string{} // a cache: an unrolled loop has many nodes, but few different operations
	var line []byte
	for _, n := range g.Nodes() {
		spelling, known := spellings[n.Op]
		if !known || Is[Literal](n) || Is[Permute](n) || Is[Assign](n) { // their text depends on the node's type
			spelling = spell(n, g)
			spellings[n.Op] = spelling
		}
		line = append(appendName(append(line[:0], indent...), n), ": "...)
		line = append(append(n.Append(line), " = "...), spelling...)
		for i, in := range n.In {
			line = appendName(append(line, [...]string{"(", ", "}[min(i, 1)]...), in)
		}
		if len(n.In) > 0 {
			line = append(line, ')')
		}
		line = append(n.appendText(append(line, "  # "...)), ", "...)
		_, _ = out.Write(append(append(line, place(n.Origin)...), '\n')) // Flush returns any error
		if loop, ok := n.Op.(Loop); ok {
			printIndented(out, loop.Graph(), place, indent+"    ")
		}
	}
	for _, r := range g.Results {
		fmt.Fprintf(out, "%sresult v%d: %v %q\n", indent, r.Node.ID, r.Kind, r.Name)
	}
}

func appendName(line []byte, n *Node) []byte {
	return strconv.AppendInt(append(line, 'v'), int64(n.ID), 10)
}

// spell is an operation's name with its attributes.
func spell(n *Node, g *Graph) string {
	name := n.Op.Name()
	switch op := n.Op.(type) {
	case Fn, Collective:
		return name
	case Start:
		return name + "_start"
	case Wait:
		return name + "_wait"
	case Assign:
		if !n.Equal(n.In[1].Type) {
			return fmt.Sprintf("%s %s from %d on axis %d", name, op.Var.Name, op.Start, op.Axis)
		}
		return name + " " + op.Var.Name
	case AssignBlocks:
		return fmt.Sprintf("%s %s from %d", name, op.Var.Name, op.First)
	case Read:
		return name + " " + VarOf(n).Name
	case Input:
		return name + " " + g.Inputs[op.Field].Name
	case Const:
		if n.DType == tensor.F32 {
			return fmt.Sprint(name, " ", float32(op.Value()))
		}
		return fmt.Sprint(name, " ", int64(op.Value()))
	case Literal:
		return name + " " + spellLiteral(tensor.Tensor{Type: n.Type, Data: []byte(op.Data)})
	case Permute:
		return fmt.Sprint(name, op.Axes(n.Rank()))
	case Loop:
		return fmt.Sprintf("%s{Count:%d Reverse:%t Carries:%d Slices:%d Draws:%t Residuals:%d}",
			name, op.Count, op.Reverse, op.Carries, op.Slices, op.Draws, op.Residuals)
	case Reduce:
		return fmt.Sprint(name, op.Axes)
	}
	attributes := strings.NewReplacer("marker:{} ", "", "marker:{}", "").Replace(fmt.Sprintf("%+v", n.Op))
	return name + strings.TrimSuffix(attributes, "{}")
}

func spellLiteral(t tensor.Tensor) string {
	const mostShown = 8
	if t.Shape.Elements() > mostShown {
		return fmt.Sprintf("with the checksum %x", sha256.Sum256(t.Data))
	}
	values := make([]float64, t.Shape.Elements())
	for i := range values {
		values[i] = t.At(i)
	}
	return fmt.Sprint(values)
}

// appendText appends each field of a site that does not have its usual value, except the origin.
func (s *Site) appendText(line []byte) []byte {
	line = append(line, s.Stage.String()...)
	number := func(name string, value int, usual int) {
		if value > usual {
			line = strconv.AppendInt(append(line, name...), int64(value), 10)
		}
	}
	number(" of minimize ", s.Round+1, 1)
	number(" of gradient ", int(s.Sweep), 1)
	number(" in checkpoint ", s.Checkpoint, 0)
	number(" in pass ", s.pass(), 0)
	if s.Full {
		line = append(line, " in full precision"...)
	}
	if s.Clone {
		line = append(line, " clone"...)
	}
	return line
}

// String is an origin's place in the source, and its path.
func (o *Origin) String() string {
	if o == nil {
		return "no line"
	}
	return strings.TrimSpace(o.Span.String() + " " + o.Path)
}
