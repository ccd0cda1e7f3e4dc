package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

const (
	// minChunkRows is the least usual size of a chunk. With fewer rows, a product spends its time reading the weights.
	minChunkRows = 256
	// chunkRowMultiple is what a chunk's rows are rounded up to.
	chunkRowMultiple = 8
	// A product is wide if it has at least minWideColumns, and minWidening times as many as its left operand.
	minWideColumns = 2048
	minWidening    = 2
	// maskDepth is how many elementwise operations deep a mask is computed for each chunk, rather than sliced.
	maskDepth = 4
)

// ChunkLogits splits a wide product that feeds a softmax, such as a language model's logits, into chunks of
// rows. A chunk has a few hundred rows, or more if that stays within the given number of elements. Whatever
// follows from the product row by row is computed chunk by chunk too, so the whole product is never in memory.
//
// If the gradient that arrives does not depend on the loss, one pass over the chunks gives both the loss and
// the gradients. Otherwise the backward pass computes each chunk again.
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
	unchunked    role = iota // copied as it is
	wide                     // [rows, columns], of which only chunks are made
	transposed               // [columns, rows], likewise
	perRow                   // [rows, 1]
	concatenated             // a product with a row for each row, whose chunks are concatenated
	summed                   // a sum over the rows, whose chunks are added up
)

// A chunking is the rewrite of one product, of shape [rows, columns].
type chunking struct {
	nodes         []*graph.Node
	rows, columns int
	chunks        int

	// By node ID:
	roles       []role
	pass        []int  // how many passes over all chunks must end before it can be computed
	neededWhole []bool // some reader needs all its chunks at once

	*graph.Rewriter
	parts map[partKey]*graph.Node
}

// A partKey names one chunk of a node, by its first row, as one pass computes it.
type partKey struct {
	node        *graph.Node
	start, pass int
}

// findChunking returns the first product that can be chunked, or nil. It recognises a softmax by its maximum
// along the last axis, and follows that back through elementwise operations and reshapes.
func findChunking(g *graph.Graph, elements int, short bool) *chunking {
	nodes := g.Nodes()
	for _, n := range nodes {
		if r, ok := n.Op.(graph.Reduce); !ok || r.Fn != graph.Max || r.Axes != graph.AxesOf(n.Rank()-1) {
			continue
		}
		x := n.In[0]
		for graph.Is[graph.Fn](x) || graph.Is[graph.Reshape](x) {
			x = slices.MaxFunc(x.In, func(a, b *graph.Node) int { return operandPriority(a) - operandPriority(b) })
		}
		if !isWideProduct(x) {
			continue
		}
		chunks := countChunks(x.Shape, elements, short)
		if chunks < 2 {
			continue
		}
		limit := idLimit(nodes)
		c := &chunking{
			nodes: nodes, rows: x.Shape[0], columns: x.Shape[1], chunks: chunks,
			roles: make([]role, limit), pass: make([]int, limit), neededWhole: make([]bool, limit),
		}
		c.roles[x.ID] = wide
		if c.classify(g) {
			return c
		}
	}
	return nil
}

func isWideProduct(n *graph.Node) bool {
	return graph.Is[graph.MatMul](n) && n.Rank() == 2 && n.Shape[1] >= max(minWideColumns, minWidening*n.In[0].Shape[1])
}

// countChunks divides a matrix's rows into chunks of about equal size.
func countChunks(matrix tensor.Shape, elements int, short bool) int {
	// Rounding the count makes a chunk from 3/4 to 5/4 of the usual size, so the usual size is 4/5 of the limit.
	rows, usual := matrix[0], max(minChunkRows, elements/matrix[1]*4/5)
	if short {
		// A short batch must fit where the full one does, so its chunks are no larger than the full one's can
		// be at their smallest.
		fewest := usual * 3 / 4
		return (rows + fewest - 1) / fewest
	}
	return (rows + usual/2) / usual
}

// operandPriority says which operand findChunking follows: the latest, and never a bias or a constant.
func operandPriority(n *graph.Node) int {
	if isFree(n) {
		return -1
	}
	return n.ID
}

func (c *chunking) is(n *graph.Node, roles ...role) bool {
	return slices.Contains(roles, c.roles[n.ID])
}

// classify gives each node its role and its pass. It fails if something needs all of a wide value.
func (c *chunking) classify(g *graph.Graph) bool {
	for _, n := range c.nodes {
		if slices.ContainsFunc(n.In, func(in *graph.Node) bool { return c.is(in, wide, transposed, perRow) }) {
			c.roles[n.ID] = c.roleOf(n)
		}
		for _, in := range n.In {
			pass := c.pass[in.ID]
			if c.is(in, concatenated, summed) || c.is(n, unchunked) && !c.is(in, unchunked) {
				c.neededWhole[in.ID] = true
				pass++
			}
			c.pass[n.ID] = max(c.pass[n.ID], pass)
		}
	}
	for _, r := range g.Results {
		c.neededWhole[r.Node.ID] = !c.is(r.Node, unchunked)
	}
	return !slices.ContainsFunc(c.nodes, func(n *graph.Node) bool {
		return c.neededWhole[n.ID] && c.is(n, wide, transposed)
	})
}

// roleOf is the role of a node that has a wide, transposed or perRow operand.
func (c *chunking) roleOf(n *graph.Node) role {
	x, last := n.In[0], n.Rank()-1
	isWide := last >= 0 && n.Shape[last] == c.columns && n.Shape.Elements() == c.rows*c.columns
	if slices.ContainsFunc(n.In, func(in *graph.Node) bool { return c.is(in, transposed) }) {
		if graph.Is[graph.MatMul](n) && c.is(n.In[1], unchunked) {
			return summed
		}
		return unchunked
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
			return concatenated
		case last == 1 && c.is(y, wide) && !c.is(x, wide, perRow):
			return summed
		}
	}
	return unchunked
}

func (c *chunking) apply(g *graph.Graph) *graph.Graph {
	c.Rewriter, c.parts = graph.NewRewriter(c.nodes), map[partKey]*graph.Node{}
	for _, n := range c.nodes {
		if c.is(n, unchunked) || c.neededWhole[n.ID] {
			c.need(n)
		}
	}
	return c.Graph(g)
}

// need returns the whole of a node, and first makes whatever it depends on.
func (c *chunking) need(n *graph.Node) *graph.Node {
	switch {
	case c.Get(n) != nil:
	case c.is(n, unchunked):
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
	ends := slices.DeleteFunc(slices.Clone(c.nodes), func(n *graph.Node) bool {
		return !c.neededWhole[n.ID] || c.pass[n.ID] != pass
	})
	pieces := make([][]*graph.Node, len(ends))
	size := roundUp((c.rows+c.chunks-1)/c.chunks, chunkRowMultiple)
	for start := 0; start < c.rows; start += size {
		for i, n := range ends {
			piece := c.part(partKey{n, start, pass}, min(size, c.rows-start))
			c.Site = n.Site
			if c.is(n, summed) && start > 0 {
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

// part returns one chunk of a node, as a matrix. For a summed node, that is the chunk's term of the sum.
func (c *chunking) part(key partKey, rows int) *graph.Node {
	n, site := key.node, key.node.Site
	if !c.is(n, wide, transposed) {
		key.pass = c.pass[n.ID]
	} else if key.pass > c.pass[n.ID] { // a later pass recomputes a wide value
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
		c.Site = site
		switch {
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

// onMatrices applies the operation of n to chunks of its operands. Those are matrices, whatever n's rank.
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
