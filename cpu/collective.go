package cpu

import (
	"time"

	"tc/internal/ir/launch"
)

// pollEvery is how many launches run between two polls of MPI, which moves data only while it is being called.
const pollEvery = 4

// runInStretches runs the launches from begin up to end. It gives the runtime a stretch of kernels at a time, and
// calls MPI or runs a loop in between.
func (m *machine) runInStretches(routine, begin, end int) time.Duration {
	started, launches := time.Now(), m.program.Routines[routine].Launches
	for i := begin; i < end; i++ {
		switch l := &launches[i]; {
		case m.program.Kernels[l.Kernel].Collective() != nil:
			m.runKernels(routine, begin, i)
			m.communicate(l)
		case l.Loop != nil:
			m.runKernels(routine, begin, i)
			m.runLoop(l)
		case m.inFlight > 0 && i+1-begin == pollEvery:
			m.runKernels(routine, begin, i+1)
			m.peers.Poll()
		default:
			continue
		}
		begin = i + 1
	}
	m.runKernels(routine, begin, end)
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
