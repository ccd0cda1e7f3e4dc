// Package device is the one small interface behind which a program runs: on the CPU, on a GPU or
// in the interpreter.
package device

import (
	"time"

	"tc/internal/ir/graph"
)

// A Device holds a program's variables, which start as zeros, and runs its graphs in order. One
// goroutine uses it at a time.
type Device interface {
	// Write and Read move part of a variable, from a byte offset in it, once all runs have ended.
	Write(v *graph.Var, offset int, data []byte) error
	Read(v *graph.Var, offset int, into []byte) error

	// Submit starts a run, and has no use for the inputs' memory once it returns. At most two runs
	// may wait to be collected, so that a GPU has the next step while the host reads the last.
	Submit(g *graph.Graph, count graph.Count, inputs [][]byte) error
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
	Step(g *graph.Graph, count graph.Count, inputs [][]byte, visit func(launch int, took time.Duration)) error
	// Peek and Poke move bytes of the arena. They may be called from visit.
	Peek(offset int, into []byte) error
	Poke(offset int, data []byte) error
}
