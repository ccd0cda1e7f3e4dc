package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// bucketBytes is long enough to hide a network's latency, and short enough that most of a model's
// gradients are on their way while the rest are computed.
const bucketBytes = 4 << 20

// BucketCollectives joins collectives of one kind into buckets, and splits each bucket into a start
// and a wait. A gradient joins as soon as it is complete, and a bucket is waited for once the next
// has started, or when nothing else is left to do.
func BucketCollectives(g *graph.Graph) *graph.Graph {
	nodes := g.Nodes()
	if !slices.ContainsFunc(nodes, graph.Is[graph.Collective]) {
		return g
	}
	b := &bucketing{Rewriter: graph.NewRewriter(nodes), joined: map[*graph.Node]bool{}}
	sums := gradientSums(nodes)
	for _, n := range nodes {
		if n.Stage == graph.Update && b.isBlocked(n) {
			b.postponed = append(b.postponed, n)
			continue
		}
		b.need(n)
		for _, sum := range sums[n.ID] {
			b.need(sum)
		}
	}
	b.settle()
	return b.Graph(g)
}

// gradientSums lists the collectives of gradients, by the ID of the last costly node that each needs.
func gradientSums(nodes []*graph.Node) map[int][]*graph.Node {
	sums, after := map[int][]*graph.Node{}, make([]int, idLimit(nodes))
	for _, n := range nodes {
		if graph.Is[graph.Collective](n) && n.Stage == graph.Backward {
			sums[after[n.In[0].ID]] = append(sums[after[n.In[0].ID]], n)
		}
		follows := graph.Is[graph.Fn](n) || graph.IsView(n) || graph.Is[graph.Concat](n)
		if len(n.In) > 0 && (!follows || n.Stage != graph.Backward) {
			after[n.ID] = n.ID
		}
		for _, in := range n.In {
			after[n.ID] = max(after[n.ID], after[in.ID])
		}
	}
	return sums
}

type bucket struct {
	members []*graph.Node // old collectives
	bytes   int
	start   *graph.Node
}

type bucketing struct {
	*graph.Rewriter
	joined        map[*graph.Node]bool
	open, started []*bucket
	postponed     []*graph.Node // parts of updates that wait for a bucket
}

func (b *bucketing) isBlocked(n *graph.Node) bool {
	return slices.ContainsFunc(n.In, func(in *graph.Node) bool { return b.Get(in) == nil })
}

// need makes a node now, or puts it in a bucket if it is a collective.
func (b *bucketing) need(n *graph.Node) {
	if b.Get(n) != nil || b.joined[n] {
		return
	}
	for _, in := range n.In {
		if b.Get(in) == nil && (in.Stage == graph.Update || b.joined[in]) {
			b.settle()
		}
		b.need(in)
	}
	if graph.Is[graph.Collective](n) {
		b.join(n)
		return
	}
	b.Site = n.Site
	b.Set(n, b.Copy(n))
}

// settle ends every collective so far, and all that was postponed.
func (b *bucketing) settle() {
	b.startOpen()
	for {
		postponed := b.postponed
		b.postponed = nil
		for _, n := range postponed {
			if b.isBlocked(n) {
				b.postponed = append(b.postponed, n)
			} else {
				b.need(n)
			}
		}
		switch {
		case len(b.postponed) < len(postponed):
		case len(b.open) > 0:
			b.startOpen()
		case len(b.started) > 0:
			b.wait()
		default:
			return
		}
	}
}

func (b *bucketing) join(n *graph.Node) {
	b.joined[n] = true
	bytes := max(n.Bytes(), n.In[0].Bytes())
	if bytes >= bucketBytes { // alone, it needs no copy
		b.start(&bucket{members: []*graph.Node{n}})
		return
	}
	i := slices.IndexFunc(b.open, func(k *bucket) bool { return k.members[0].Op == n.Op && k.members[0].DType == n.DType })
	if i < 0 {
		i, b.open = len(b.open), append(b.open, &bucket{})
	}
	k := b.open[i]
	if k.members, k.bytes = append(k.members, n), k.bytes+bytes; k.bytes >= bucketBytes {
		b.startOpen() // the others too: a sum of weights must not hold up every update
	}
}

func (b *bucketing) startOpen() {
	for _, k := range b.open {
		b.start(k)
	}
	b.open = nil
}

func (b *bucketing) start(k *bucket) {
	last := k.members[len(k.members)-1]
	b.Site = last.Site
	operand := b.Get(last.In[0])
	if len(k.members) > 1 {
		parts := make([]*graph.Node, len(k.members))
		for i, n := range k.members {
			parts[i] = b.Reshape(b.Get(n.In[0]), asRows(n, n.In[0].Shape))
		}
		operand = b.Concat(1, parts...)
	}
	ranks := max(asRows(last, last.Shape)[0], asRows(last, last.In[0].Shape)[0])
	k.start = b.Start(last.Op.(graph.Collective), operand, ranks)
	if b.started = append(b.started, k); len(b.started) == kernel.MaxInFlight {
		b.wait()
	}
}

// asRows is the shape that a collective's operand or result has in a bucket.
func asRows(n *graph.Node, shape tensor.Shape) tensor.Shape {
	if n.Op == graph.AllReduce {
		return tensor.Shape{1, shape.Elements()}
	}
	return shape
}

// wait ends the oldest bucket.
func (b *bucketing) wait() {
	k := b.started[0]
	b.started, b.Site = b.started[1:], k.start.Site
	result := b.Wait(k.start)
	if len(k.members) == 1 {
		b.Set(k.members[0], result)
		return
	}
	column := 0
	for _, n := range k.members {
		length := asRows(n, n.Shape)[1]
		b.Set(n, b.Reshape(b.Slice(result, 1, column, length, 1), n.Shape))
		column += length
	}
}
