package offload

import (
	"cmp"
	"sync"
	"time"

	"tc/internal/ir/launch"
)

// A Mover runs a routine's transfers, with a goroutine for each direction. After one has failed, the rest do nothing.
type Mover struct {
	move func(launch.Direction, launch.Transfer) error

	lock    sync.Mutex
	changed sync.Cond
	queues  [2][]launch.Transfer // started, and not yet ended
	failure error
	closed  bool
	waited  time.Duration
}

// NewMover starts a Mover whose transfers call move.
func NewMover(move func(launch.Direction, launch.Transfer) error) *Mover {
	m := &Mover{move: move}
	m.changed.L = &m.lock
	go m.serve(launch.In)
	go m.serve(launch.Out)
	return m
}

func (m *Mover) serve(d launch.Direction) {
	m.lock.Lock()
	defer m.lock.Unlock()
	for !m.closed {
		if len(m.queues[d]) == 0 {
			m.changed.Wait()
			continue
		}
		if next := m.queues[d][0]; m.failure == nil {
			m.lock.Unlock()
			err := m.move(d, next)
			m.lock.Lock()
			m.failure = cmp.Or(m.failure, err)
		}
		m.queues[d] = m.queues[d][1:]
		m.changed.Broadcast()
	}
}

// Do makes some starts and waits, in order. It returns the first failure of any transfer so far.
func (m *Mover) Do(d launch.Direction, transfers []launch.Transfer) error {
	begun := time.Now()
	m.lock.Lock()
	defer m.lock.Unlock()
	for _, t := range transfers {
		if !t.Wait {
			m.queues[d] = append(m.queues[d], t)
			m.changed.Broadcast()
		}
		for t.Wait && len(m.queues[d]) > 0 && m.queues[d][0].Number <= t.Number {
			m.changed.Wait()
		}
	}
	m.waited += time.Since(begun)
	return m.failure
}

// Failure is the first failure of any transfer so far. It takes a nil Mover too.
func (m *Mover) Failure() error {
	if m == nil {
		return nil
	}
	m.lock.Lock()
	defer m.lock.Unlock()
	return m.failure
}

// Waited is how long Do has taken in all.
func (m *Mover) Waited() time.Duration { return m.waited }

// Close returns once no transfer is running. It takes a nil Mover too.
func (m *Mover) Close() {
	if m == nil {
		return
	}
	m.lock.Lock()
	defer m.lock.Unlock()
	for len(m.queues[launch.In])+len(m.queues[launch.Out]) > 0 {
		m.changed.Wait()
	}
	m.closed = true
	m.changed.Broadcast()
}
