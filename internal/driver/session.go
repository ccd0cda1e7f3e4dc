package driver

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/device"
)

// A Session is a program on a device. Its variables start as zeros: call Initialise, or write them.
// One goroutine uses it at a time.
type Session struct {
	Plan *build.Plan
	Seed uint64 // of every random draw

	rank      int
	device    device.Device
	routines  map[*graph.Graph]int
	prints    map[*graph.Graph]*graph.Graph // see program.Variant.Prints
	variables map[*graph.Var]int
	waiting   []Batch                                       // pushed, and not yet pulled
	timer     func(routine, launch int, took time.Duration) // may be nil
	say       func(format string, args ...any)              // for `print`; may be nil
}

// Open builds a plan's kernels, and gives it its arena.
func (c *Compiler) Open(plan *build.Plan) (*Session, error) {
	if size := c.Options.World.Size(); c.Ranks != size {
		return nil, badOption("the plan is for %d ranks, and this job has %d", c.Ranks, size)
	}
	host.ReleaseHeap() // so that the compiler's garbage is not resident at the same time as the arena
	objects := c.archive.Objects
	if world := c.Options.World; world != nil {
		// The first rank of each machine fills the cache of kernels, while the others wait.
		if place := world.Place(); place.LocalRank == 0 && place.Locals > 1 && objects == nil {
			_, _ = c.backend.build(plan.Launch) // if this fails, so does open below, on every rank
		}
		world.Barrier()
	}
	d, err := c.backend.open(plan, objects, c.Options.offloadDir())
	if err != nil {
		return nil, err
	}
	s := Attach(plan, d)
	s.rank = c.Options.World.Rank()
	if s.rank == 0 {
		s.say = c.Options.Say
	}
	if err := s.writeRank(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Attach makes a session of a device that is already open for the plan.
func Attach(plan *build.Plan, d device.Device) *Session {
	s := &Session{
		Plan: plan, device: d, variables: plan.Program.VarNumbers(),
		routines: map[*graph.Graph]int{}, prints: map[*graph.Graph]*graph.Graph{},
	}
	for i, r := range plan.Program.Routines() {
		s.routines[r.Graph] = i
		if r.Prints != nil {
			s.prints[r.Graph] = r.Prints.Graph
		}
	}
	return s
}

// writeRank tells the device which rank it is.
func (s *Session) writeRank() error {
	if _, used := s.variables[s.Plan.Program.Rank]; !used {
		return nil
	}
	return s.Write(s.Plan.Program.Rank, 0, binary.LittleEndian.AppendUint32(nil, uint32(s.rank)))
}

// Close frees the device. With several ranks it may wait for the others.
func (s *Session) Close() error { return s.device.Close() }

// TimeLaunches makes later batches run one launch at a time, and calls timer after each. It reports
// whether the device has launches to time.
func (s *Session) TimeLaunches(timer func(routine, launch int, took time.Duration)) bool {
	if _, ok := s.device.(device.Stepper); ok {
		s.timer = timer
	}
	return s.timer != nil
}

// Waited is how long the timed launches have waited for transfers, in all.
func (s *Session) Waited() time.Duration { return s.device.(device.Stepper).Waited() }

// A Batch is one run of a graph.
type Batch struct {
	Graph    *graph.Graph
	Step     int // finished training steps
	Position int // within this update or evaluation, from 0
	Tag      int // for the caller's own use

	// Results has the bytes of each of the graph's results, once the batch has been pulled. They are
	// valid until the session is next used.
	Results [][]byte

	collected bool   // from the device, though not yet pulled
	prints    *Batch // may be nil
}

// Result is one of the results, as a tensor.
func (b Batch) Result(i int) tensor.Tensor {
	return tensor.Tensor{Type: b.Graph.Results[i].Node.Type, Data: b.Results[i]}
}

// Push starts a batch. The caller may reuse the inputs' memory once it returns. Pushing the next batch
// before pulling the last keeps a GPU busy; up to device.MaxWaiting batches may wait at once.
func (s *Session) Push(b Batch, inputs [][]byte) (err error) {
	b.collected, b.prints = false, nil
	if s.prints[b.Graph] != nil {
		if b.prints, err = s.runPrints(b, inputs); err != nil {
			return err
		}
	}
	if err = s.submit(b, inputs); err == nil {
		s.waiting = append(s.waiting, b)
	}
	return err
}

func (s *Session) submit(b Batch, inputs [][]byte) error {
	routine, ok := s.routines[b.Graph]
	if !ok {
		return errors.New("the graph is not one of this program's")
	}
	count := graph.Count{Seed: s.Seed, Step: int32(b.Step), Batch: int32(b.Position)}
	if s.timer != nil {
		visit := func(launch int, took time.Duration) { s.timer(routine, launch, took) }
		return s.device.(device.Stepper).Step(routine, count, inputs, visit)
	}
	return s.device.Submit(routine, count, inputs)
}

// Waiting counts the batches that have been pushed and not pulled.
func (s *Session) Waiting() int { return len(s.waiting) }

// Pull waits for the oldest batch. If an index in it was out of range, the error is an *IndexError.
func (s *Session) Pull() (b Batch, err error) {
	if len(s.waiting) == 0 {
		return b, errors.New("no batch has been pushed")
	}
	b = s.waiting[0]
	s.waiting = slices.Delete(s.waiting, 0, 1)
	if !b.collected {
		if b.Results, err = s.device.Collect(); err != nil {
			return b, err
		}
	}
	if b.prints == nil {
		return b, b.checkIndexes()
	}
	s.showPrints(*b.prints)
	return b, cmp.Or(b.checkIndexes(), b.prints.checkIndexes())
}

// An IndexError is an index outside its table, or an integer divisor that is 0.
type IndexError struct {
	*diag.Diagnostic
	Row int // the row of the batch's inputs that has the index, or -1 if that is not known
}

func (e *IndexError) Unwrap() error { return e.Diagnostic }

// checkIndexes returns an *IndexError for the first check of indexes or divisors that has failed.
func (b Batch) checkIndexes() error {
	for i, check := range b.Graph.Results {
		if !check.IsCheck() {
			continue
		}
		found := tensor.As[int32](b.Results[i])
		position, value := int(found[0]), found[1]
		if position == math.MaxInt32 { // all were in range
			continue
		}
		what, place, row := "an index", fmt.Sprintf("at position %d", position), -1
		if check.Name != "" {
			what = "input " + check.Name
		}
		if check.RowLength > 0 {
			row = position / check.RowLength
			place = fmt.Sprintf("in row %d of the batch", row)
		}
		if check.Name == "" || row >= b.Graph.Rows() {
			row = -1
		}
		d := diag.Errorf(check.Span, "%s is %d %s, but must be from 0 to %d here", what, value, place, check.Limit-1)
		if check.Kind == graph.ZeroDivisor {
			d = diag.Errorf(check.Span, "integer division by zero: the divisor is 0 %s", place).
				WithHelp("keep it away from 0, as in maximum(n, 1); `where` computes both of its branches")
		}
		return &IndexError{d, row}
	}
	return nil
}
