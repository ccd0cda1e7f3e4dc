package cpu

import (
	"github.com/ebitengine/purego"

	"tc/internal/ir/launch"
)

const (
	// keptWords bounds the short loops of a program that are unrolled once and for all, which takes about 4 MiB.
	keptWords = 1 << 18
	// batchWords bounds the launches of any other loop that the runtime is given at once. They take far longer to run
	// than to hand over, and still fit in the cache.
	batchWords = 1 << 12
)

// An unrolledLoop is a routine of the runtime.
type unrolledLoop struct{ routine, launches uintptr }

// unrollShortLoops gives the runtime all launches of each loop that there is room for. That saves it about a tenth of
// the time of a loop of tiny kernels.
func (m *machine) unrollShortLoops() {
	m.loops = map[*launch.Loop]unrolledLoop{}
	room := keptWords
	for _, routine := range m.program.Routines {
		for _, outer := range routine.Launches {
			if outer.Loop == nil {
				continue
			}
			var words []uint64
			var loop unrolledLoop
			for l := range outer.Unrolled() {
				if words, loop.launches = encode(words, l), loop.launches+1; len(words) > room {
					break
				}
			}
			if len(words) <= room {
				loop.routine, room = m.hand(m.library.prepare, words, int(loop.launches)), room-len(words)
			}
			m.loops[outer.Loop] = loop
		}
	}
}

// runLoop unrolls a long loop a little at a time, so that its length takes no memory.
func (m *machine) runLoop(loop *launch.Launch) {
	if short := m.loops[loop.Loop]; short.routine != 0 {
		m.call = [...]uintptr{m.pool, short.routine, 0, short.launches}
		purego.SyscallN(m.library.run, m.call[:]...)
		return
	}
	launches := 0
	flush := func() {
		m.starved = m.starved || m.hand(m.library.runOnce, m.words, launches) == 0
		m.words, launches = m.words[:0], 0
		if m.inFlight > 0 {
			m.peers.Poll()
		}
	}
	for l := range loop.Unrolled() {
		m.words, launches = encode(m.words, l), launches+1
		if len(m.words) >= batchWords {
			flush()
		}
	}
	flush()
}
