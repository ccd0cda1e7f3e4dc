package rewrite

import (
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

// bucketBytes is the size at which a bucket is sent. It is large enough to hide a network's latency, and small
// enough that most of a model's gradients are being sent while the rest are computed.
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
	b.flush()
	return b.Graph(g)
}

// gradientSums lists the collectives of gradients, by the ID of the last costly node that each depends on.
// Backward elementwise operations, views and concatenations are not costly: they can move up with the collective.
func gradientSums(nodes []*graph.Node) map[int][]*graph.Node {
	sums, lastCostly := map[int][]*graph.Node{}, make([]int, idLimit(nodes))
	for _, n := range nodes {
		if graph.Is[graph.Collective](n) && n.Stage == graph.Backward {
			sums[lastCostly[n.In[0].ID]] = append(sums[lastCostly[n.In[0].ID]], n)
		}
		cheap := graph.Is[graph.Fn](n) || graph.IsView(n) || graph.Is[graph.Concat](n)
		if len(n.In) > 0 && (!cheap || n.Stage != graph.Backward) {
			lastCostly[n.ID] = n.ID
		}
		for _, in := range n.In {
			lastCostly[n.ID] = max(lastCostly[n.ID], lastCostly[in.ID])
		}
	}
	return sums
}

// A bucket is several collectives that are sent as one.
type bucket struct {
	members []*graph.Node // collectives of the old graph
	bytes   int
	start   *graph.Node // in the new graph, once it has started
}

type bucketing struct {
	*graph.Rewriter
	joined    map[*graph.Node]bool // the collectives that are in a bucket
	open      []*bucket            // still being filled: one for each operation and element type
	started   []*bucket            // not yet waited for, oldest first
	postponed []*graph.Node        // parts of updates that wait for a bucket
}

// isBlocked reports whether an operand of n is not in the new graph yet.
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
			b.flush()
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

// flush starts and waits for every collective so far, and makes all that was postponed.
func (b *bucketing) flush() {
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
		case len(b.postponed) < len(postponed): // progress, which may have unblocked more
		case len(b.open) > 0:
			b.startOpen()
		case len(b.started) > 0:
			b.wait()
		default:
			return
		}
	}
}

// join puts a collective in a bucket, and starts the bucket if it is full.
func (b *bucketing) join(n *graph.Node) {
	b.joined[n] = true
	bytes := max(n.Bytes(), n.In[0].Bytes())
	if bytes >= bucketBytes { // alone, it needs no copy
		b.start(&bucket{members: []*graph.Node{n}})
		return
	}
	i := slices.IndexFunc(b.open, func(k *bucket) bool {
		return k.members[0].Op == n.Op && k.members[0].DType == n.DType
	})
	if i < 0 {
		i, b.open = len(b.open), append(b.open, &bucket{})
	}
	k := b.open[i]
	k.members = append(k.members, n)
	k.bytes += bytes
	if k.bytes >= bucketBytes {
		// The other buckets start too. One may hold the sum of the batches' weights, which every update needs.
		b.startOpen()
	}
}

func (b *bucketing) startOpen() {
	for _, k := range b.open {
		b.start(k)
	}
	b.open = nil
}

// start concatenates a bucket's operands, and starts its collective.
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
	b.started = append(b.started, k)
	if len(b.started) == kernel.MaxInFlight {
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

// wait ends the oldest started bucket, and slices each member's result out of it.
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
