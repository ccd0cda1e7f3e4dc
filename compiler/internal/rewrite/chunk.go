package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

const (
	leastChunkRows = 256 // with fewer, a product spends its time reading the weights
	wideColumns    = 2048
	maskDepth      = 4
)

// ChunkLogits computes a wide product that feeds a softmax a few hundred rows at a time, or more if
// a chunk may have so many elements. All that follows from it row by row goes with it, so that the
// whole of it never exists. If the gradient that arrives does not depend on the loss, a chunk gives
// its loss and its gradients at once. Otherwise the backward pass computes each chunk again.
//
// The graph of a short batch gets smaller chunks, so that it fits wherever the full batch does.
func ChunkLogits(g *graph.Graph, elements int, short bool) *graph.Graph {
	const mostProducts = 16 // each takes a pass over the graph
	for range mostProducts {
		c := findChunking(g, elements, short)
		if c == nil {
			break
		}
		g = c.apply(g)
	}
	return g
}

// A role is how a node relates to the rows of the product.
type role uint8

const (
	apart      role = iota
	wide            // [rows, columns], of which only chunks are made
	transposed      // [columns, rows], likewise
	perRow          // [rows, 1]
	joined          // a product with a row for each row, whose chunks are concatenated
	summed          // a sum over the rows, whose chunks are added up
)

type chunking struct {
	nodes         []*graph.Node
	rows, columns int
	chunks        int
	roles         []role // by ID, as are the next two
	pass          []int  // how many passes over all chunks must end before it
	whole         []bool // needed in one piece

	*graph.Rewriter
	parts map[partKey]*graph.Node
}

type partKey struct {
	node        *graph.Node
	start, pass int
}

func findChunking(g *graph.Graph, elements int, short bool) *chunking {
	nodes := g.Nodes()
	for _, n := range nodes {
		if r, ok := n.Op.(graph.Reduce); !ok || r.Fn != graph.Max || r.Axes != graph.AxesOf(n.Rank()-1) {
			continue
		}
		x := n.In[0]
		for x != nil && (graph.Is[graph.Fn](x) || graph.Is[graph.Reshape](x)) {
			x = slices.MaxFunc(x.In, func(a, b *graph.Node) int { return workOf(a) - workOf(b) })
		}
		if !graph.Is[graph.MatMul](x) || x.Rank() != 2 || countChunks(x.Shape, elements, short) < 2 || x.Shape[1] < max(wideColumns, 2*x.In[0].Shape[1]) {
			continue
		}
		limit := idLimit(nodes)
		c := &chunking{nodes: nodes, rows: x.Shape[0], columns: x.Shape[1], roles: make([]role, limit), pass: make([]int, limit), whole: make([]bool, limit)}
		c.chunks, c.roles[x.ID] = countChunks(x.Shape, elements, short), wide
		if c.classify(g) {
			return c
		}
	}
	return nil
}

// countChunks divides a matrix's rows into chunks of about equal size.
func countChunks(matrix tensor.Shape, elements int, short bool) int {
	// Rounding the count makes a chunk from 3/4 to 5/4 of the usual size.
	rows, usual := matrix[0], max(leastChunkRows, elements/matrix[1]*4/5)
	if short {
		// A short batch must fit where the full one does, so it gets the smallest chunks that that may have.
		fewest := usual * 3 / 4
		return (rows + fewest - 1) / fewest
	}
	return (rows + usual/2) / usual
}

// workOf ranks operands so that a bias or a constant loses to the product that it is added to.
func workOf(n *graph.Node) int {
	if isFree(n) {
		return -1
	}
	return n.ID
}

func (c *chunking) is(n *graph.Node, roles ...role) bool {
	return slices.Contains(roles, c.roles[n.ID])
}

// classify gives each node its role. It fails if something needs all of a wide value.
func (c *chunking) classify(g *graph.Graph) bool {
	for _, n := range c.nodes {
		if slices.ContainsFunc(n.In, func(in *graph.Node) bool { return c.is(in, wide, transposed, perRow) }) {
			c.roles[n.ID] = c.roleOf(n)
		}
		for _, in := range n.In {
			pass := c.pass[in.ID]
			if c.is(in, joined, summed) || c.is(n, apart) && !c.is(in, apart) {
				c.whole[in.ID] = true
				pass++
			}
			c.pass[n.ID] = max(c.pass[n.ID], pass)
		}
	}
	for _, r := range g.Results {
		c.whole[r.Node.ID] = !c.is(r.Node, apart)
	}
	return !slices.ContainsFunc(c.nodes, func(n *graph.Node) bool { return c.whole[n.ID] && c.is(n, wide, transposed) })
}

func (c *chunking) roleOf(n *graph.Node) role {
	x, last := n.In[0], n.Rank()-1
	isWide := last >= 0 && n.Shape[last] == c.columns && n.Shape.Elements() == c.rows*c.columns
	if slices.ContainsFunc(n.In, func(in *graph.Node) bool { return c.is(in, transposed) }) {
		if graph.Is[graph.MatMul](n) && c.is(n.In[1], apart) {
			return summed
		}
		return apart
	}
	switch op := n.Op.(type) {
	case graph.Fn, graph.Reshape, graph.Expand:
		switch {
		case n.Shape.Elements() == c.rows:
			return perRow
		case isWide && (!graph.Is[graph.Expand](n) || x.Shape[last] == 1):
			return wide
		}
	case graph.Permute:
		if last == 1 && c.is(x, wide) {
			return transposed
		}
	case graph.Reduce:
		switch {
		case c.is(x, wide) && op.Axes == graph.AxesOf(last):
			return perRow
		case c.is(x, wide) && op.Fn == graph.Add && n.Shape.Elements() == c.columns && !op.Axes.Has(last):
			return summed
		}
	case graph.MatMul:
		switch y := n.In[1]; {
		case last == 1 && c.is(x, wide) && !c.is(y, wide, perRow):
			return joined
		case last == 1 && c.is(y, wide) && !c.is(x, wide, perRow):
			return summed
		}
	}
	return apart
}

func (c *chunking) apply(g *graph.Graph) *graph.Graph {
	c.Rewriter, c.parts = graph.NewRewriter(c.nodes), map[partKey]*graph.Node{}
	for _, n := range c.nodes {
		if c.is(n, apart) || c.whole[n.ID] {
			c.need(n)
		}
	}
	return c.Graph(g)
}

// need returns the whole of a node, and first makes whatever it depends on.
func (c *chunking) need(n *graph.Node) *graph.Node {
	switch {
	case c.Get(n) != nil:
	case c.is(n, apart):
		for _, in := range n.In {
			c.need(in)
		}
		c.Site = n.Site
		c.Set(n, c.Copy(n))
	default:
		c.runPass(c.pass[n.ID])
	}
	return c.Get(n)
}

// runPass makes, chunk by chunk, every value of one pass that is needed whole.
func (c *chunking) runPass(pass int) {
	ends := slices.DeleteFunc(slices.Clone(c.nodes), func(n *graph.Node) bool { return !c.whole[n.ID] || c.pass[n.ID] != pass })
	pieces := make([][]*graph.Node, len(ends))
	size := ((c.rows+c.chunks-1)/c.chunks + 7) &^ 7
	for start := 0; start < c.rows; start += size {
		for i, n := range ends {
			piece := c.part(partKey{n, start, pass}, min(size, c.rows-start))
			if c.Site = n.Site; c.is(n, summed) && start > 0 {
				piece, pieces[i] = c.Apply(graph.Add, pieces[i][0], piece), nil
			}
			pieces[i] = append(pieces[i], piece)
		}
	}
	for i, n := range ends {
		c.Site = n.Site
		c.Set(n, c.Reshape(c.Concat(0, pieces[i]...), n.Shape))
	}
}

// part returns what one chunk has of a node, or gives to it, as a matrix.
func (c *chunking) part(key partKey, rows int) *graph.Node {
	n, site := key.node, key.node.Site
	if !c.is(n, wide, transposed) {
		key.pass = c.pass[n.ID]
	} else if key.pass > c.pass[n.ID] {
		site.Stage, site.Clone = graph.Backward, true
	}
	if c.parts[key] != nil {
		return c.parts[key]
	}
	in := make([]*graph.Node, len(n.In))
	for i, x := range n.In {
		if c.is(x, wide, transposed, perRow) {
			in[i] = c.part(partKey{x, key.start, key.pass}, rows)
			continue
		}
		in[i] = c.need(x)
		switch c.Site = site; {
		case !graph.Is[graph.MatMul](n):
			in[i] = c.rowsOf(in[i], key.start, rows, maskDepth)
		case c.is(n, summed):
			in[i] = c.Slice(in[i], 1-i, key.start, rows, 1)
		case i == 0:
			in[i] = c.Slice(in[i], 0, key.start, rows, 1)
		}
	}
	c.Site = site
	c.parts[key] = c.onMatrices(n, in)
	return c.parts[key]
}

// rowsOf takes rows of a new node that does not depend on the product. One that is computed
// element by element, a one-hot mask say, is computed for those rows alone.
func (c *chunking) rowsOf(n *graph.Node, start, rows, depth int) *graph.Node {
	width := n.Shape.Elements() / c.rows
	if x := n; width > 1 && depth > 0 {
		if graph.Is[graph.Reshape](x) {
			x = x.In[0]
		}
		if graph.Is[graph.Fn](x) {
			in := make([]*graph.Node, len(x.In))
			for i, operand := range x.In {
				in[i] = c.rowsOf(operand, start, rows, depth-1)
			}
			return c.onMatrices(x, in)
		}
	}
	return c.Slice(c.Reshape(n, tensor.Shape{c.rows, width}), 0, start, rows, 1)
}

func (c *chunking) onMatrices(n *graph.Node, in []*graph.Node) *graph.Node {
	switch op := n.Op.(type) {
	case graph.Fn:
		if op == graph.Cast {
			return c.Cast(in[0], n.DType)
		}
		return c.Apply(op, in...)
	case graph.Expand:
		return c.Expand(in[0], tensor.Shape{in[0].Shape[0], c.columns})
	case graph.Permute:
		return c.Transpose(in[0], 0, 1)
	case graph.Reduce:
		if c.is(n, summed) {
			return c.Reduce(op.Fn, in[0], graph.AxesOf(0))
		}
		return c.Reduce(op.Fn, in[0], graph.AxesOf(1))
	case graph.MatMul:
		return c.MatMul(in[0], in[1])
	}
	return in[0]
}
