package launch

// A Direction is that of a transfer. Each runs its transfers one at a time, in the order of their starts.
type Direction int

// The directions, from the arena's point of view.
const (
	In Direction = iota
	Out
)

// Transfers are the starts and the waits that go with a launch, by direction. Those of In come before it, and those of
// Out after it. A routine waits for every transfer that it starts.
type Transfers [2][]Transfer

// A Transfer is the start of a copy between the arena and the second space, or the wait for one. The copy begins once
// all that comes before its start has ended, and nothing after its wait begins until the copy has.
type Transfer struct {
	Wait   bool
	Number int // among the routine's transfers in its direction, from 0
	Slot       // in the arena
	Away   int // the offset in the second space
}

// Around lists the starts and the waits of one direction that go with the launch.
func (l *Launch) Around(d Direction) []Transfer {
	if l.Transfers == nil {
		return nil
	}
	return l.Transfers[d]
}

// Moved is the bytes that a run of the routine transfers, by direction.
func (r *Routine) Moved() (bytes [2]int) {
	for i := range r.Launches {
		for d := range bytes {
			for _, t := range r.Launches[i].Around(Direction(d)) {
				if !t.Wait {
					bytes[d] += t.Bytes
				}
			}
		}
	}
	return bytes
}
