// Package planner decides when each operation of a step runs, what runs again, and where each result lives. It
// sees costs and sizes only: nothing of tensors, devices or the language.
//
// Below, a step is one run of an operation, and a replay is any run after its first. A value is live from the step
// that writes it to the last that reads it. docs/planner.md follows an example, and says which file does what.
package planner

// A Problem is one step's work. Ops come in a valid order, the program's own.
type Problem struct {
	Buffers []Buffer
	Ops     []Op
	Align   int   // every offset is a multiple of it
	Away    *Away // nil unless there is a second space
}

// Away is a second space, to which values may be moved and from which they must come back to be used.
type Away struct {
	Bandwidth, Latency float64 // bytes a second in each direction, and seconds for each transfer

	// Parts are the sizes of the pieces of external memory that may live there between runs. Such a part is in the
	// planned region only around its uses. Touches lists those, by operation.
	Parts   []int
	Touches [][]Touch
}

// A Touch is an operation's use of a part. One that writes only some of the part reads it too.
type Touch struct {
	Part          int
	Reads, Writes bool
}

// A Buffer holds one value, which at most one operation writes.
type Buffer struct {
	Bytes int
	// External buffers have a place of their own outside the planned region: parameters, inputs,
	// results. One without a writer is valid from the start. Each version of a parameter is a
	// buffer, chained to the one before by Overwrites.
	External bool
}

// An Op is a launch. Running it needs all its reads, all its writes and its workspace at once.
type Op struct {
	Reads, Writes []int // buffers, each listed once
	Workspace     int
	Cost          float64

	// In Reuses, the write may take the read's place, if nothing needs the read afterwards.
	Reuses []Alias
	// In Overwrites, the write must take the read's place. So the operation waits for every other reader,
	// replays included.
	Overwrites []Alias

	Once  bool  // never replayed; so is any operation that writes an external buffer
	Holds bool  // its operands are never recomputed, and must not move until they are next read
	After []int // operations that must have run first, though no buffer says so

	// Checkpoint is not 0 for an operation in a region that the user asked to recompute. Its
	// writes are dropped after their last forward reader, if only that region and backward
	// operations read them.
	Checkpoint int
	Backward   bool // not of the forward pass: an update counts too
}

// An Alias pairs two buffers of one operation; the write is no larger than the read.
type Alias struct{ Read, Write int }

// A Plan is a schedule with a place for every value.
type Plan struct {
	Steps []Step
	Spans []Span
	Bytes int     // size of the planned region
	Live  int     // the most bytes live at once, without padding
	Peak  int     // the step at which Live is reached
	Cost  float64 // of all steps

	// With a second space:
	Resident  []bool     // by part: it has a place of its own outside the planned region, and never moves
	Transfers []Transfer // each direction runs them one at a time, in this order
	Slots     []Span     // where in that space buffers wait; parts have their homes apart
	SlotBytes int        // size of the region that the slots are in
	Delay     float64    // the estimated time that transfers add to Cost
}

// A Transfer copies a span to the second space or from it, while the steps from its start to its wait run. One that
// goes out starts and is waited for after those steps, and one that comes in before them.
type Transfer struct {
	Span        int
	Slot        int // NoSpan for a part
	Out         bool
	Start, Wait int
	Stall       float64 // the estimated time of the wait
}

// A Step runs an operation. Reads, Writes and Workspace index Plan.Spans, in the operation's own
// order; NoSpan stands for an external buffer or an absent workspace.
type Step struct {
	Op            int
	Replay        bool
	Reads, Writes []int
	Workspace     int
	Parts         []int // for each of its Touches
}

// NoSpan marks what has no place in the planned region.
const NoSpan = -1

// A Span is one lifetime of a buffer in memory, from the step that writes it to the last that reads it. A
// buffer that is recomputed or moved has several, and a transfer then counts as a write or a read.
type Span struct {
	Buffer        int // or OfWorkspace, or OfPart
	Part          int
	Offset, Bytes int
	First, Last   int
	// Reused is the span whose place this one takes over at step First, or NoSpan. The two
	// count once at that step, as the larger.
	Reused int
}

// What a span may be of, other than a buffer.
const (
	OfWorkspace = -1 // of step First
	OfPart      = -2
)
