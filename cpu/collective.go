package cpu

import (
	"time"

	"tc/internal/ir/launch"
)

// pollEvery is how many launches run between two polls of MPI, which moves data only while it is being called.
const pollEvery = 4

// runInStretches runs the launches from begin up to end. It gives the runtime a stretch of kernels at a time, and
// calls MPI, runs a loop or makes transfers in between.
func (m *machine) runInStretches(routine, begin, end int) time.Duration {
	started, launches := time.Now(), m.program.Routines[routine].Launches
	runUpTo := func(next int) {
		if begin < next && m.failure == nil {
			m.runKernels(routine, begin, next)
		}
		begin = max(begin, next)
	}
	for i := begin; i < end && m.failure == nil; i++ {
		l := &launches[i]
		if transfers := l.Around(launch.In); transfers != nil {
			runUpTo(i)
			m.failure = m.mover.Do(launch.In, transfers)
		}
		switch {
		case m.failure != nil:
		case m.program.Kernels[l.Kernel].Collective() != nil:
			runUpTo(i)
			m.communicate(l)
			begin++
		case l.Loop != nil:
			runUpTo(i)
			m.runLoop(l)
			begin++
		case m.inFlight > 0 && i+1-begin == pollEvery:
			runUpTo(i + 1)
			m.peers.Poll()
		}
		if transfers := l.Around(launch.Out); transfers != nil {
			runUpTo(i + 1)
			m.failure = m.mover.Do(launch.Out, transfers)
		}
	}
	runUpTo(end)
	return time.Since(started)
}

// communicate starts a collective, or waits for the oldest one.
func (m *machine) communicate(l *launch.Launch) {
	k := m.program.Kernels[l.Kernel]
	operand := func(i int) []byte {
		return m.slot(launch.Slot{Offset: l.Operands[i], Bytes: k.Operands[i].High * k.Operands[i].DType.Size()})
	}
	if c := k.Collective(); c.Wait {
		m.peers.Wait()
		m.inFlight--
	} else {
		m.peers.Start(c.Of, operand(c.In), operand(c.Out))
		m.inFlight++
	}
}
