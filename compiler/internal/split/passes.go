package split

// This file puts a region's members in passes, in the program's order.

import (
	"cmp"
	"slices"

	"tc/internal/ir/graph"
)

// A pass is members that run together for one tile, and then for the next.
type pass struct {
	members  []*member
	after    *graph.Node // what needed all tiles of the pass before, if anything did
	closed   bool        // no later member can join it
	group    int         // see groupWeights
	position int         // among its region's passes
}

func (p *pass) lastID() int { return slices.MaxFunc(p.members, byID).ID }

// A dependence is which passes a node needs to have ended, of those that were open when it came.
type dependence struct {
	open  []*pass
	cause *graph.Node // the first node on the way that took all of a pass's tiles
	any   bool        // it needs some pass, open or not
}

func (d *dependence) add(other dependence) {
	d.any = d.any || other.any
	for _, p := range other.open {
		if !p.closed && !slices.Contains(d.open, p) {
			d.open, d.cause = append(slices.Clip(d.open), p), other.cause
		}
	}
}

// assignPasses walks through the program. Each member joins its region's open pass. If it depends on all tiles of an
// open pass, of any region, that is closed first. So passes cannot wait for each other.
func (s *splitting) assignPasses(regions []*region, members map[*graph.Node]*member) {
	first, last := len(s.values), 0
	for _, r := range regions {
		first, last = min(first, r.order[0].ID), max(last, r.order[len(r.order)-1].ID)
	}
	hasID := func(n *graph.Node, id int) int { return n.ID - id }
	from, _ := slices.BinarySearchFunc(s.nodes, first, hasID)
	to, _ := slices.BinarySearchFunc(s.nodes, last+1, hasID)
	needs, current := map[*graph.Node]dependence{}, map[*region]*pass{}
	for _, n := range s.nodes[from:to] {
		m := members[n]
		var d dependence
		for i, in := range n.In {
			isReplaced := i == 0 && graph.Is[graph.Assign](n) // each version of a variable must once be whole
			switch operand := members[in]; {
			case m != nil && m.source(i) != nil && !isReplaced:
			case operand != nil:
				d.add(dependence{[]*pass{operand.pass}, choose(operand.cut().exists(), n, in), true})
			default:
				d.add(needs[in])
			}
		}
		if m == nil {
			if d.any {
				needs[n] = d
			}
			continue
		}
		for _, p := range d.open {
			p.closed = true
		}
		m.pass = choose(d.any, nil, earlierPass(m))
		if m.pass == nil {
			current[m.region] = s.passFor(m, current[m.region], d.cause)
			m.pass = current[m.region]
		}
		m.pass.members = append(m.pass.members, m)
	}
	for _, r := range regions {
		s.arrange(r)
	}
}

// arrange gives each of a region's passes the members, and the order, that keep the fewest tiles in memory.
func (s *splitting) arrange(r *region) {
	// A backward value that follows from forward ones alone, such as a softmax, can wait for its readers.
	mayWait := map[*member]bool{}
	for _, m := range r.order {
		mayWait[m] = m.Stage == graph.Backward && (graph.Is[graph.Fn](m.Node) || graph.IsView(m.Node)) &&
			m.allSources(func(from *member) bool { return from.Stage == graph.Forward || mayWait[from] })
	}
	for _, m := range slices.Backward(r.order) {
		m.pass.members = nil
		if mayWait[m] {
			m.pass = cmp.Or(s.firstToRead(m), m.pass)
		}
	}
	// Reports are written after `minimize`. Here they come before it, so that gradients can overwrite what they read.
	early := map[*member]bool{}
	for _, m := range r.order {
		early[m] = m.Stage == graph.Forward &&
			m.allSources(func(from *member) bool { return from.pass != m.pass || early[from] })
	}
	for _, first := range []bool{true, false} {
		for _, m := range r.order {
			if early[m] == first {
				m.pass.members = append(m.pass.members, m)
			}
		}
	}
}

// firstToRead is the earliest pass that reads a member's tiles, or nil if anything needs it whole.
func (s *splitting) firstToRead(m *member) (first *pass) {
	if whole, _ := s.usesOf(m); whole != nil {
		return nil
	}
	for _, n := range s.of(m.Node).readers {
		if p := m.region.members[n].pass; first == nil || p.position < first.position {
			first = p
		}
	}
	return first
}

// earlierPass is the pass for a member that only completes others: a Pick, or a report that is written after
// `minimize` and reads the forward pass. It is nil for any other.
func earlierPass(m *member) (p *pass) {
	for i := range m.In {
		from := m.source(i)
		if from == nil {
			continue
		}
		isReport := m.Stage == graph.Forward && from.Stage == graph.Forward && m.Round > from.pass.members[0].Round
		if !isReport && !graph.Is[graph.Pick](m.Node) || p != nil && p != from.pass {
			return nil
		}
		p = from.pass
	}
	return p
}

// passFor returns the open pass if a member may join it, and otherwise a new one.
func (s *splitting) passFor(m *member, open *pass, cause *graph.Node) *pass {
	if open == nil {
		return &pass{}
	}
	group := open.group
	if m.startsGroup {
		group++
	}
	for i := range m.In {
		if from := m.source(i); from != nil && m.Stage == graph.Backward && from.Stage == graph.Forward {
			group = min(group, s.lastGroup(from))
		}
	}
	if !open.closed && group == open.group {
		return open
	}
	open.closed = true
	return &pass{after: cause, group: group, position: open.position + 1}
}

// lastGroup is the last group in which the forward pass has made or read a member.
func (s *splitting) lastGroup(m *member) int {
	group := m.pass.group
	for _, n := range s.of(m.Node).readers {
		if reader := m.region.members[n]; reader != nil && n.Stage == graph.Forward && n.Round == m.Round {
			if reader.pass != nil && graph.IsView(n) {
				group = max(group, s.lastGroup(reader))
			} else if reader.pass != nil {
				group = max(group, reader.pass.group)
			}
		}
	}
	return group
}

// groupWeights ends forward passes that train many weights, and reports whether there were any. The backward pass then
// has passes that mirror those. A pass sums the gradients of all its weights at once, so one over a whole large
// model would take more memory than its tiles save.
func (s *splitting) groupWeights(r *region) (grouped bool) {
	const window = 8 // weights, among which the narrowest place is chosen: enough for a transformer's layer
	limit := 0
	for _, m := range r.order {
		limit = max(limit, s.tiledBytes(m))
	}
	forward := slices.DeleteFunc(slices.Clone(r.order), func(m *member) bool { return m.Stage != graph.Forward })
	crossing := s.crossingBytes(forward)
	seen := map[*graph.Var]bool{}
	bytes, beyond, narrowest := 0, 0, -1
	for i := 0; i < len(forward); i++ {
		m := forward[i]
		if i > 0 && m.pass != forward[i-1].pass {
			bytes, beyond, narrowest = 0, 0, -1
		}
		if bytes > limit && !graph.Is[graph.Pick](m.Node) && (narrowest < 0 || crossing[i] < crossing[narrowest]) {
			narrowest = i
		}
		for _, v := range trainedWeights(m) {
			if !seen[v] {
				beyond += choose(bytes > limit, 1, 0)
				bytes, seen[v] = bytes+v.Computed().Bytes(), true
			}
		}
		if beyond >= window {
			forward[narrowest].startsGroup, grouped = true, true
			i, bytes, beyond, narrowest = narrowest-1, 0, 0, -1
			clear(seen)
		}
	}
	return grouped
}

// trainedWeights lists the trained variables that a heavy member shares among its tiles.
func trainedWeights(m *member) (weights []*graph.Var) {
	for i, in := range m.In {
		if v := graph.VarOf(base(in)); v != nil && v.Use == graph.Trained && graph.IsHeavy(m.Node) &&
			!m.in[i].exists() {
			weights = append(weights, v)
		}
	}
	return weights
}

// crossingBytes gives, for each of some members, the bytes that earlier ones make for it and for later ones.
func (s *splitting) crossingBytes(members []*member) []int {
	lastRead := map[*graph.Node]int{}
	for i, m := range members {
		for _, in := range m.In {
			lastRead[base(in)] = i
		}
	}
	crossing := make([]int, len(members)+1)
	for i, m := range members {
		if end, isRead := lastRead[m.Node]; isRead {
			crossing[i+1] += s.bytes(m.Node)
			crossing[end+1] -= s.bytes(m.Node)
		}
	}
	for i := range members {
		crossing[i+1] += crossing[i]
	}
	return crossing
}

// startOf is the ID of the node after which a pass should run. That is its last member, unless it is an update. Then it
// runs as soon as its gradient can be computed and nothing needs the old weights, to free what the gradient reads.
func (s *splitting) startOf(p *pass) int {
	last := p.lastID()
	if !slices.ContainsFunc(p.members, func(m *member) bool { return graph.Is[graph.Assign](m.Node) }) {
		return last
	}
	start, seen := p.members[0].ID, map[*graph.Node]bool{}
	if p.members[0].Stage == graph.Update {
		start = 0
	}
	var afterOperands, afterReaders func(n *graph.Node)
	afterOperands = func(n *graph.Node) {
		for _, in := range n.In {
			if in.Stage != graph.Update && !graph.Is[graph.Assign](in) {
				start = max(start, in.ID)
			} else if !seen[in] {
				seen[in] = true
				afterOperands(in)
			}
		}
		if graph.Is[graph.Assign](n) {
			afterReaders(n.In[0])
		}
	}
	afterReaders = func(n *graph.Node) {
		for _, reader := range s.of(n).readers {
			if graph.IsView(reader) {
				afterReaders(reader)
			} else if m := s.members[reader]; m != nil && m.pass != p {
				start = max(start, m.pass.lastID())
			} else if m == nil {
				start = max(start, reader.ID)
			}
		}
	}
	for _, m := range p.members {
		afterOperands(m.Node)
	}
	return min(start, last)
}
