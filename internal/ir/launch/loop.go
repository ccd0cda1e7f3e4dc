package launch

import "iter"

// A Loop is what one launch does in place of running a kernel: it runs some launches again and again. They reach memory
// only through that launch's operands and workspace.
type Loop struct {
	Reverse bool // its first iteration is at the last position
	Start   []Inner
	Body    []Inner

	// Tape has the number of iterations, and how many of them the tape holds. ReadsTape says that this is the backward
	// loop of the two that share it.
	Tape      Checkpoints
	ReadsTape bool
	// If the tape is not whole: Save and Restore move the forward loop's carries to and from a snapshot, and Replay
	// is its body.
	Save, Restore, Replay []Inner
}

// An Inner is a launch within a loop. Its workspace is a part of the loop's, and it has At in place of Operands.
type Inner struct {
	Launch
	At []Address
}

// An Address is the place of an operand within a loop, which may move from one iteration to the next.
type Address struct {
	Base   int // the operand of the loop's launch that it counts from, or InWorkspace
	Offset int
	// The bytes for each position of the loop, and for each slot of the tape or each snapshot.
	PerPosition, PerSlot int
}

// InWorkspace is the Base of an address in the loop's workspace.
const InWorkspace = -1

// Unrolled yields the launches of kernels that a launch comes to: itself, or all those of its loop. Each is valid only
// until the next.
func (l *Launch) Unrolled() iter.Seq[*Launch] {
	return func(yield func(*Launch) bool) { l.unroll(yield) }
}

// Unrolled is Launch.Unrolled for each of the routine's launches.
func (r *Routine) Unrolled(yield func(*Launch) bool) {
	for i := range r.Launches {
		if !r.Launches[i].unroll(yield) {
			return
		}
	}
}

func (l *Launch) unroll(yield func(*Launch) bool) bool {
	if l.Loop == nil {
		return yield(l)
	}
	loop, u := l.Loop, unrolling{outer: l, yield: yield}
	if !u.run(loop.Start, 0, 0) {
		return false
	}
	// The forward loop does the moves before the first Unwind, and the backward loop all the rest.
	forward, unwinding := loop.Body, false
	if loop.ReadsTape {
		forward = loop.Replay
	}
	for move := range loop.Tape.Moves {
		unwinding = unwinding || move.Kind == Unwind
		if unwinding && !loop.ReadsTape {
			break
		}
		if unwinding == loop.ReadsTape && !u.move(move, forward) {
			return false
		}
	}
	return true
}

type unrolling struct {
	outer *Launch
	yield func(*Launch) bool
	made  Launch
}

// move makes one move of a schedule, given the forward loop's body, and reports whether to go on.
func (u *unrolling) move(m Move, forward []Inner) bool {
	loop := u.outer.Loop
	switch m.Kind {
	case Save:
		return u.run(loop.Save, 0, m.Snapshot)
	case Restore:
		return u.run(loop.Restore, 0, m.Snapshot)
	}
	for k := range m.To - m.From {
		launches, iteration, slot := forward, m.From+k, k
		switch m.Kind {
		case Advance: // nothing will read the slot, so it may as well stay in the cache
			slot = 0
		case Unwind:
			launches, iteration, slot = loop.Body, m.To-1-k, m.To-m.From-1-k
		}
		position := iteration
		if loop.Reverse != loop.ReadsTape {
			position = loop.Tape.Count - 1 - iteration
		}
		if !u.run(launches, position, slot) {
			return false
		}
	}
	return true
}

func (u *unrolling) run(launches []Inner, position, slot int) bool {
	for i := range launches {
		operands := u.made.Operands[:0]
		for _, at := range launches[i].At {
			base := u.outer.Workspace.Offset
			if at.Base != InWorkspace {
				base = u.outer.Operands[at.Base]
			}
			operands = append(operands, base+at.Offset+position*at.PerPosition+slot*at.PerSlot)
		}
		u.made = launches[i].Launch
		u.made.Operands = operands
		u.made.Workspace.Offset += u.outer.Workspace.Offset
		if !u.made.unroll(u.yield) {
			return false
		}
	}
	return true
}
