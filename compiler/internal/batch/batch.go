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
	// A call is small if it moves at most smallBytes, which takes a GPU less time than starting a launch.
	smallBytes = 256 << 10
	// maxHeldBytes bounds the temporaries of one batch. They are all live at once, whatever the budget.
	maxHeldBytes = 1 << 20
)

// SmallCalls returns s with its small calls joined in batches, each of at most maxArguments operands and scalars.
//
// It takes the calls in order. A call joins the latest batch with its key if it can run that early, or if the
// batch can be delayed because nothing has needed its results yet.
func SmallCalls(s *kernel.Sequence, maxArguments int, kernels *kernel.Set) *kernel.Sequence {
	b := batching{Sequence: s, writer: make([]*group, len(s.Buffers)), readers: make([][]*group, len(s.Buffers))}
	open := map[batchKey]*group{} // the latest batch with each key
	var groups []*group
	for i := range s.Calls {
		call := &s.Calls[i]
		before, held := b.predecessors(call), b.temporaryBytes(call)
		g := &group{position: i}
		if call.Kernel.Heavy == nil && call.Kernel.Bytes() <= smallBytes {
			k := batchKey{call.Kernel, fmt.Sprint(call.Scalars), call.Phase, call.Checkpoint, call.Once}
			latest := open[k]
			if latest != nil && latest.hasRoom(call, held, maxArguments) && b.tryJoin(latest, call, before, i) {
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
	slices.SortFunc(groups, func(x, y *group) int { return cmp.Compare(x.position, y.position) })
	calls := make([]kernel.Call, len(groups))
	for i, g := range groups {
		calls[i] = g.call(kernels)
	}
	return withoutUnusedBuffers(&kernel.Sequence{Buffers: s.Buffers, Calls: calls})
}

// A batchKey is what the calls of one batch have in common.
type batchKey struct {
	kernel     *kernel.Kernel
	scalars    string
	phase      graph.Phase
	checkpoint int
	once       bool
}

// A group is the calls of one launch.
type group struct {
	calls    []*kernel.Call
	position int  // of the launch, as an index of the original calls
	held     int  // bytes of temporaries
	needed   bool // by a later call, so it cannot be delayed
}

func (g *group) hasRoom(call *kernel.Call, held, maxArguments int) bool {
	return g.held+held <= maxHeldBytes && (len(g.calls)+1)*len(call.Args)+len(call.Scalars) <= maxArguments
}

type batching struct {
	*kernel.Sequence
	// By buffer, among the calls so far:
	writer  []*group
	readers [][]*group
}

// predecessors lists the groups that must run before a call. Where a temporary is written part by part, as a
// concatenation is, it leaves out the writer of the previous part, since the two may share a launch.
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

// tryJoin reports whether the call at a position can run in one launch with a batch. If that needs the batch to
// be delayed to the call's position, it moves the batch.
func (b *batching) tryJoin(batch *group, call *kernel.Call, before []*group, position int) bool {
	if slices.Contains(before, batch) {
		return false
	}
	// Parts of one buffer do not overlap, so they may be written at once.
	for _, alias := range call.Overwrites {
		if writer := b.writer[alias.Read]; writer != nil && writer != batch {
			before = append(before, writer)
		}
	}
	if !slices.ContainsFunc(before, func(g *group) bool { return g.position > batch.position }) {
		return true
	}
	if !batch.needed {
		batch.position = position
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

// temporaryBytes is the size of the temporaries that a call touches. It leaves out a new version that
// overwrites an old one, so a buffer that is written part by part counts only at its first part.
func (b *batching) temporaryBytes(call *kernel.Call) (bytes int) {
	for _, arg := range call.Args {
		writesArg := func(a kernel.Alias) bool { return a.Write == arg.Buffer }
		isNextVersion := slices.ContainsFunc(call.Overwrites, writesArg)
		if buffer := &b.Buffers[arg.Buffer]; buffer.Home.Kind == kernel.Temporary && !isNextVersion {
			bytes += buffer.Bytes()
		}
	}
	return bytes
}

// call returns the group as one call. Where it writes several versions of a buffer, only the last remains.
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
	numbers := make([]int, len(s.Buffers)) // the new number plus 1, or 0 if not seen yet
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
