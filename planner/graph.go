package planner

import (
	"fmt"
	"math"
	"slices"
)

// An id numbers an operation or a buffer. It has 32 bits because a search holds many schedules.
type id = int32

const (
	none  id = -1
	never    = math.MaxInt32 // a step after all others
)

// A graph is a Problem, validated and indexed for the search.
type graph struct {
	problem *Problem
	ops     []node
	values  []value
	align   int
}

// A node is an operation as the search sees it: only buffers in the planned region are listed.
type node struct {
	reads, writes []id
	inPlace       []inPlace // the Overwrites first, then the Reuses
	workspace     int
	cost          float64
	preds, succs  []id // operations whose first run must come before, or after, this one's
	guards        []id // operations that overwrite one of its reads: once one has run, it cannot be replayed
	once          bool // never replayed
	awaited       bool // named in an After
}

// An inPlace is an Alias of two buffers in the planned region.
type inPlace struct {
	read, write id
	demanded    bool // from Overwrites, not Reuses
}

// A value is a buffer as the search sees it.
type value struct {
	size       int // aligned; 0 if external
	writer     id
	overwriter id
	readers    []id
}

func newGraph(p *Problem) (*graph, error) {
	g := &graph{problem: p, align: max(p.Align, 1)}
	g.ops, g.values = make([]node, len(p.Ops)), make([]value, len(p.Buffers))
	for b, buf := range p.Buffers {
		if buf.Bytes < 0 {
			return nil, fmt.Errorf("planner: buffer %d has %d bytes", b, buf.Bytes)
		}
		g.values[b] = value{writer: none, overwriter: none}
		if !buf.External {
			g.values[b].size = g.aligned(buf.Bytes)
		}
	}
	for _, pass := range []func(id) error{g.addOperands, g.addAliases, g.addEdges} {
		for u := range id(len(g.ops)) {
			if err := pass(u); err != nil {
				return nil, fmt.Errorf("planner: operation %d %w", u, err)
			}
		}
	}
	return g, nil
}

func (g *graph) aligned(bytes int) int { return (bytes + g.align - 1) / g.align * g.align }

// addOperands checks and records an operation's reads and writes.
func (g *graph) addOperands(u id) error {
	op, n := &g.problem.Ops[u], &g.ops[u]
	if op.Workspace < 0 || !(op.Cost >= 0) || math.IsInf(op.Cost, 0) {
		return fmt.Errorf("has a workspace of %d and a cost of %g", op.Workspace, op.Cost)
	}
	n.workspace, n.cost, n.once = g.aligned(op.Workspace), op.Cost, op.Once
	for _, b := range op.Reads {
		if b < 0 || b >= len(g.values) {
			return fmt.Errorf("reads buffer %d, which does not exist", b)
		}
		v := &g.values[b]
		if len(v.readers) > 0 && v.readers[len(v.readers)-1] == u {
			return fmt.Errorf("lists buffer %d twice", b)
		}
		v.readers = append(v.readers, u)
		if !g.problem.Buffers[b].External {
			n.reads = append(n.reads, id(b))
		}
	}
	for _, b := range op.Writes {
		if b < 0 || b >= len(g.values) {
			return fmt.Errorf("writes buffer %d, which does not exist", b)
		}
		if w := g.values[b].writer; w != none {
			return fmt.Errorf("writes buffer %d, as operation %d does", b, w)
		}
		g.values[b].writer = u
		if g.problem.Buffers[b].External {
			n.once = true
		} else {
			n.writes = append(n.writes, id(b))
		}
	}
	return nil
}

// addAliases checks and records its Overwrites and Reuses.
func (g *graph) addAliases(u id) error {
	op, n := &g.problem.Ops[u], &g.ops[u]
	for i, a := range slices.Concat(op.Overwrites, op.Reuses) {
		if !slices.Contains(op.Reads, a.Read) || !slices.Contains(op.Writes, a.Write) {
			return fmt.Errorf("aliases buffers %d and %d, which are not a read and a write of its own", a.Read, a.Write)
		}
		read, write := g.problem.Buffers[a.Read], g.problem.Buffers[a.Write]
		if write.Bytes > read.Bytes {
			return fmt.Errorf("puts buffer %d in the place of the smaller buffer %d", a.Write, a.Read)
		}
		demanded := i < len(op.Overwrites)
		if demanded {
			v := &g.values[a.Read]
			switch {
			case read.External != write.External:
				return fmt.Errorf("overwrites buffer %d with %d, but only one is external", a.Read, a.Write)
			case v.overwriter != none:
				return fmt.Errorf("overwrites buffer %d, as operation %d does", a.Read, v.overwriter)
			case slices.ContainsFunc(op.Overwrites[:i], func(o Alias) bool { return o.Write == a.Write }):
				return fmt.Errorf("puts buffer %d in two places", a.Write)
			}
			v.overwriter = u
			// A replay would destroy a value that others may still want.
			n.once = n.once || len(v.readers) > 1
		}
		if !read.External && !write.External {
			n.inPlace = append(n.inPlace, inPlace{id(a.Read), id(a.Write), demanded})
		}
	}
	return nil
}

// addEdges records what it must wait for: the writers of its reads, the other readers of what it overwrites,
// and its After.
func (g *graph) addEdges(u id) error {
	op, n := &g.problem.Ops[u], &g.ops[u]
	for _, b := range op.Reads {
		v := &g.values[b]
		if v.writer != none {
			n.preds = append(n.preds, v.writer)
		} else if !g.problem.Buffers[b].External {
			return fmt.Errorf("reads buffer %d, which nothing writes", b)
		}
		if v.overwriter == u {
			for _, r := range v.readers {
				if r != u {
					n.preds = append(n.preds, r)
				}
			}
		} else if v.overwriter != none {
			n.guards = append(n.guards, v.overwriter)
		}
	}
	for _, a := range op.After {
		if a < 0 || a >= len(g.ops) {
			return fmt.Errorf("comes after operation %d, which does not exist", a)
		}
		n.preds = append(n.preds, id(a))
		g.ops[a].awaited = true
	}
	slices.Sort(n.preds)
	n.preds = slices.Compact(n.preds)
	for _, p := range n.preds {
		g.ops[p].succs = append(g.ops[p].succs, u)
	}
	return nil
}

// replayable reports whether b could be made again at all.
func (g *graph) replayable(b id) bool { return !g.ops[g.values[b].writer].once }

func (g *graph) bytes(buffers []id) int {
	sum := 0
	for _, b := range buffers {
		sum += g.values[b].size
	}
	return sum
}

// eachInPlace calls take for each write of n that takes the place of a read, with each buffer in at most one
// pair. ends reports whether this step is a buffer's last read.
func (n *node) eachInPlace(ends func(read id) bool, take func(inPlace)) {
	var few [4]inPlace
	taken := few[:0]
	for _, a := range n.inPlace {
		clashes := func(t inPlace) bool { return t.read == a.read || t.write == a.write }
		if (a.demanded || ends(a.read)) && !slices.ContainsFunc(taken, clashes) {
			taken = append(taken, a)
			take(a)
		}
	}
}

func filled[T any](n int, x T) []T { return slices.Repeat([]T{x}, n) }
