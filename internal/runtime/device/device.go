// Package device is the one small interface behind which a program runs: on the CPU, on a GPU or
// in the interpreter.
package device

import (
	"errors"
	"time"

	"tc/internal/ir/graph"
)

// MaxWaiting is how many runs may wait to be collected, so that a GPU has the next step while the
// host reads the last.
const MaxWaiting = 2

// ErrBusy is what Submit returns when MaxWaiting runs are already waiting.
var ErrBusy = errors.New("two runs already wait to be collected")

// A Device holds a program's variables, which start as zeros, and runs its routines in order.
// Routines and variables are identified by their positions in the program. One goroutine uses it at a time.
type Device interface {
	// Write and Read move part of a variable, from a byte offset in it, once all runs have ended.
	Write(variable, offset int, data []byte) error
	Read(variable, offset int, into []byte) error

	// Submit starts a run. The caller may reuse the inputs' memory once it returns.
	Submit(routine int, count graph.Count, inputs [][]byte) error
	// Collect waits for the oldest run not yet collected. Its results are valid until the next call
	// of any method.
	Collect() (results [][]byte, err error)

	Close() error
}

// A Stepper is a device that can run a launch list one launch at a time, to profile it or to look
// between launches.
type Stepper interface {
	Device
	// Step is Submit, with visit called after each launch; the results still wait for Collect.
	Step(routine int, count graph.Count, inputs [][]byte, visit func(launch int, took time.Duration)) error
	// Waited is how long all calls of Step have waited for transfers. That is not in the launches' times.
	Waited() time.Duration
	// Peek reads bytes of the arena, and Poke writes them. They may be called from visit.
	Peek(offset int, into []byte) error
	Poke(offset int, data []byte) error
}
