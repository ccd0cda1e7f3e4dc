// Package batch makes one launch of small, independent calls of the same kernel: the counters of an
// optimizer, say, or the parts of a concatenation. It changes no arithmetic.
package batch

import (
	"cmp"
	"fmt"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

const (
	// smallBytes is what a GPU moves in less time than it takes to start a launch.
	smallBytes = 256 << 10
	// heldBytes bounds the temporaries of one batch. They are all live at once, whatever the budget.
	heldBytes = 1 << 20
)

// SmallCalls returns s with such calls joined in batches of at most so many arguments.
//
// It takes the calls in order. One joins the latest batch of its kind if it can run that early, or
// if the batch can wait for it because nothing has needed the batch yet.
func SmallCalls(s *kernel.Sequence, maxArguments int, kernels *kernel.Set) *kernel.Sequence {
	b := batching{Sequence: s, writer: make([]*group, len(s.Buffers)), readers: make([][]*group, len(s.Buffers))}
	open := map[kind]*group{}
	var groups []*group
	for i := range s.Calls {
		call := &s.Calls[i]
		before, held := b.predecessors(call), b.temporaryBytes(call)
		g := &group{place: i}
		if call.Kernel.Heavy == nil && call.Kernel.Bytes() <= smallBytes {
			k := kind{call.Kernel, fmt.Sprint(call.Scalars), call.Phase, call.Checkpoint, call.Once}
			latest := open[k]
			if latest != nil && latest.hasRoom(call, held, maxArguments) && b.reaches(latest, call, before, i) {
				g = latest
			}
			open[k] = g
		}
		if g.calls == nil {
			groups = append(groups, g)
		}
		g.calls, g.held = append(g.calls, call), g.held+held
		b.record(call, g, before)
	}
	if len(groups) == len(s.Calls) {
		return s
	}
	slices.SortFunc(groups, func(x, y *group) int { return cmp.Compare(x.place, y.place) })
	calls := make([]kernel.Call, len(groups))
	for i, g := range groups {
		calls[i] = g.call(kernels)
	}
	return withoutUnusedBuffers(&kernel.Sequence{Buffers: s.Buffers, Calls: calls})
}

// A kind is what the calls of one batch have in common.
type kind struct {
	kernel     *kernel.Kernel
	scalars    string
	phase      graph.Phase
	checkpoint int
	once       bool
}

// A group is the calls of one launch.
type group struct {
	calls  []*kernel.Call
	place  int  // in the order
	held   int  // bytes of temporaries
	needed bool // by a later call, so that it can move no later
}

func (g *group) hasRoom(call *kernel.Call, held, maxArguments int) bool {
	return g.held+held <= heldBytes && (len(g.calls)+1)*len(call.Args)+len(call.Scalars) <= maxArguments
}

type batching struct {
	*kernel.Sequence
	writer  []*group // by buffer
	readers [][]*group
}

// predecessors lists the groups that must have run before a call, but for the writer of an earlier
// part of what the call itself writes a part of.
func (b *batching) predecessors(call *kernel.Call) (before []*group) {
	for i, arg := range call.Args {
		if !call.Kernel.Operands[i].Written {
			before = append(before, b.writer[arg.Buffer])
		}
	}
	for _, alias := range call.Overwrites {
		before = append(before, b.readers[alias.Read]...)
		if b.Buffers[alias.Read].Home.Kind != kernel.Temporary {
			before = append(before, b.writer[alias.Read])
		}
	}
	return slices.DeleteFunc(before, func(g *group) bool { return g == nil })
}

// reaches reports whether the call at a place can run together with a batch, and moves the batch
// there if it must.
func (b *batching) reaches(batch *group, call *kernel.Call, before []*group, place int) bool {
	if slices.Contains(before, batch) {
		return false
	}
	// Parts of one buffer do not overlap, so they may be written at once.
	for _, alias := range call.Overwrites {
		if writer := b.writer[alias.Read]; writer != nil && writer != batch {
			before = append(before, writer)
		}
	}
	if !slices.ContainsFunc(before, func(g *group) bool { return g.place > batch.place }) {
		return true
	}
	if !batch.needed {
		batch.place = place
	}
	return !batch.needed
}

// record notes what a call of a group reads and writes.
func (b *batching) record(call *kernel.Call, g *group, before []*group) {
	for _, alias := range call.Overwrites {
		before = append(before, b.writer[alias.Read])
	}
	for _, other := range before {
		if other != nil && other != g {
			other.needed = true
		}
	}
	for i, arg := range call.Args {
		if call.Kernel.Operands[i].Written {
			b.writer[arg.Buffer] = g
		} else {
			b.readers[arg.Buffer] = append(b.readers[arg.Buffer], g)
		}
	}
}

// temporaryBytes counts a buffer that is written part by part only at its first part.
func (b *batching) temporaryBytes(call *kernel.Call) (bytes int) {
	for _, arg := range call.Args {
		isNextVersion := slices.ContainsFunc(call.Overwrites, func(a kernel.Alias) bool { return a.Write == arg.Buffer })
		if buffer := &b.Buffers[arg.Buffer]; buffer.Home.Kind == kernel.Temporary && !isNextVersion {
			bytes += buffer.Bytes()
		}
	}
	return bytes
}

// call writes the group as one call. Where it writes several versions of a buffer, only the last remains.
func (g *group) call(kernels *kernel.Set) kernel.Call {
	joint := *g.calls[0]
	if len(g.calls) == 1 {
		return joint
	}
	joint.Kernel = kernels.Intern(kernel.NewBatch(joint.Kernel, len(g.calls)))
	joint.Args, joint.Overwrites = nil, nil
	joint.Reuses = nil // another set may still be reading the buffer
	for _, call := range g.calls {
		for _, alias := range call.Overwrites {
			if !rename(&joint, alias.Read, alias.Write) {
				joint.Overwrites = append(joint.Overwrites, alias)
			}
		}
		joint.Args = append(joint.Args, call.Args...)
	}
	return joint
}

// rename replaces a buffer that a call writes, and reports whether the call has it.
func rename(call *kernel.Call, from, to int) (found bool) {
	for i := range call.Args {
		if call.Args[i].Buffer == from {
			call.Args[i].Buffer, found = to, true
		}
	}
	for i := range call.Overwrites {
		if call.Overwrites[i].Write == from {
			call.Overwrites[i].Write = to
		}
	}
	return found
}

// withoutUnusedBuffers drops the versions that batches have skipped, and numbers the rest again.
func withoutUnusedBuffers(s *kernel.Sequence) *kernel.Sequence {
	var kept []kernel.Buffer
	numbers := make([]int, len(s.Buffers)) // from 1
	renumber := func(buffer *int) {
		if numbers[*buffer] == 0 {
			kept = append(kept, s.Buffers[*buffer])
			numbers[*buffer] = len(kept)
		}
		*buffer = numbers[*buffer] - 1
	}
	for _, call := range s.Calls {
		for i := range call.Args {
			renumber(&call.Args[i].Buffer)
		}
		for _, aliases := range [][]kernel.Alias{call.Overwrites, call.Reuses} {
			for i := range aliases {
				renumber(&aliases[i].Read)
				renumber(&aliases[i].Write)
			}
		}
	}
	s.Buffers = kept
	return s
}
