package launch

import "math"

// Checkpoints are the memory that a loop has for its gradient, from which its schedule follows. The iterations are
// taken in blocks, of which the first may be short. The tape holds the residuals of one block, and a snapshot the
// carries at the start of one. The schedule is Griewank and Walther's Revolve, which runs the fewest blocks again.
type Checkpoints struct {
	Count     int // iterations
	Block     int // iterations in a block; with Count, nothing runs again
	Snapshots int // at least 1, unless the tape is whole
}

// IsWhole reports whether the tape holds all iterations.
func (c Checkpoints) IsWhole() bool { return c.Block >= c.Count }

// A Move is one part of a schedule.
type Move struct {
	Kind     MoveKind
	From, To int // iterations, counted in the forward loop's order
	Snapshot int
}

// A MoveKind says what a move does.
type MoveKind int

// The kinds of move.
const (
	Advance MoveKind = iota // runs forward iterations, for their carries alone
	Record                  // runs a block forward, and fills the tape
	Unwind                  // runs the backward iterations of that block, from last to first
	Save                    // copies the forward carries to a snapshot
	Restore                 // copies them back
)

func (c Checkpoints) blocks() int { return (c.Count + c.Block - 1) / c.Block }

// start is the first iteration of a block.
func (c Checkpoints) start(block int) int { return max(c.Count-(c.blocks()-block)*c.Block, 0) }

// Moves yields the schedule of the forward and the backward loop together.
func (c Checkpoints) Moves(yield func(Move) bool) {
	over := func(kind MoveKind, from, to int) bool {
		return yield(Move{Kind: kind, From: c.start(from), To: c.start(to)})
	}
	// reverse unwinds a range of blocks. The carries are those of its start, and the snapshots from free on are unused.
	var reverse func(from, to, free int) bool
	reverse = func(from, to, free int) bool {
		if to-from > 1 && !yield(Move{Kind: Save, Snapshot: free}) {
			return false
		}
		for to-from > 1 {
			middle := from + firstPart(to-from, c.Snapshots-free)
			if !over(Advance, from, middle) || !reverse(middle, to, free+1) ||
				!yield(Move{Kind: Restore, Snapshot: free}) {
				return false
			}
			to = middle
		}
		return over(Record, from, to) && over(Unwind, from, to)
	}
	reverse(0, c.blocks(), 0)
}

// reach is how many blocks can be unwound with some snapshots, if none is advanced over more often than repeats.
func reach(snapshots, repeats int) int {
	n := 1.0 // the binomial coefficient of snapshots+repeats over either
	for i := 1; i <= min(snapshots, repeats); i++ {
		n = n * float64(max(snapshots, repeats)+i) / float64(i)
	}
	return int(math.Round(min(n, 1<<53)))
}

// repeatsFor is the fewest repeats that reach some blocks.
func repeatsFor(blocks, snapshots int) int {
	if snapshots == 1 {
		return blocks - 1
	}
	repeats := 0
	for reach(snapshots, repeats) < blocks {
		repeats++
	}
	return repeats
}

// firstPart is how many of two or more blocks to advance over, before the next snapshot.
func firstPart(blocks, snapshots int) int {
	repeats := repeatsFor(blocks, snapshots)
	return max(1, min(reach(snapshots, repeats-1), blocks-reach(snapshots-1, repeats-1)))
}

// Replays counts the forward iterations that run beyond the first time for each.
func (c Checkpoints) Replays() int {
	if c.IsWhole() {
		return 0
	}
	blocks := c.blocks()
	repeats := repeatsFor(blocks, c.Snapshots)
	advanced := repeats*blocks - reach(c.Snapshots+1, repeats-1)
	// The short first block is advanced over as often as any.
	return advanced*c.Block - repeats*(blocks*c.Block-c.Count)
}
