package codegen

// This file writes a loop's launches, with addresses that count from the loop's own operands and workspace.

import (
	"slices"

	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/planner"
)

// Loops has the plan of each loop in a routine, inner ones included.
type Loops map[*kernel.Iterations]*LoopPlan

// A LoopPlan is how one loop runs.
type LoopPlan struct {
	Body *kernel.Sequence
	Plan *planner.Plan // of the body, in the loop's workspace
	Tape launch.Checkpoints
}

// align is the alignment of the parts of a snapshot, and of those that a loop adds to its workspace.
const align = 64

func aligned(bytes int) int { return (bytes + align - 1) / align * align }

// SnapshotBytes is the size of a copy of all carries.
func SnapshotBytes(loop *kernel.Iterations) (bytes int) {
	for _, carry := range loop.Carries {
		bytes += aligned(carry.Bytes)
	}
	return bytes
}

// TapeBytes is the size of a loop's tape: its slots, and then its snapshots.
func TapeBytes(loop *kernel.Iterations, c launch.Checkpoints) int {
	return c.Block*loop.SlotBytes + c.Snapshots*SnapshotBytes(loop)
}

// Workspace is the bytes that a loop needs while it runs.
func (all Loops) Workspace(loop *kernel.Iterations) int {
	if loop.Source == nil || all[loop].Tape.IsWhole() {
		return all[loop].Plan.Bytes
	}
	_, _, end := all.replayPorts(loop)
	return end
}

// replayPorts says where a backward loop runs its source's body. The carries are in its workspace. So is one row of
// each stack, since the stacks themselves were complete after the first run, and may be gone.
func (all Loops) replayPorts(loop *kernel.Iterations) (inputs, results []kernel.Port, end int) {
	source := loop.Source
	end = aligned(max(all[loop].Plan.Bytes, all[source].Plan.Bytes))
	take := func(bytes int) kernel.Port {
		port := kernel.Port{Operand: launch.InWorkspace, Offset: end}
		end += aligned(bytes)
		return port
	}
	inputs, results = slices.Clone(loop.Replayed), slices.Clone(source.Results)
	for i, carry := range source.Carries {
		inputs[i] = take(carry.Bytes)
	}
	for i, port := range results {
		if port.OnTape {
			results[i].Operand = loop.Tape
		} else {
			results[i] = take(port.Bytes)
		}
	}
	return inputs, results, end
}

// Replayed lists the steps of a loop's body that its carries and its tape depend on.
func (all Loops) Replayed(loop *kernel.Iterations) []planner.Step {
	body := all[loop].Body
	needed := make([]bool, len(body.Buffers))
	for i, b := range body.Buffers {
		needed[i] = b.Home.Kind == kernel.InInput || b.Home.Kind == kernel.InResult && loop.Results[b.Home.Index].OnTape
	}
	var steps []planner.Step
	for _, step := range slices.Backward(all[loop].Plan.Steps) {
		reads, writes := body.Calls[step.Op].Buffers()
		if slices.ContainsFunc(writes, func(b int) bool { return needed[b] }) {
			steps = append(steps, step)
			for _, b := range reads {
				needed[b] = true
			}
		}
	}
	slices.Reverse(steps)
	return steps
}

// loop writes the launches of a call's loop. outer is the call's own launch.
func (w *Writer) loop(loop *kernel.Iterations, outer launch.Launch) *launch.Loop {
	plan := w.Loops[loop]
	l := &launch.Loop{Reverse: loop.Reverse, Tape: plan.Tape, ReadsTape: loop.Source != nil}
	inner := func(k *kernel.Kernel, at ...launch.Address) launch.Inner {
		own := launch.Launch{Kernel: w.kernelIndex(k), Stage: outer.Stage, Place: outer.Place}
		return launch.Inner{Launch: own, At: at}
	}
	for i, carry := range loop.Carries {
		to := launch.Address{Base: loop.Inputs[i].Operand}
		start := inner(carry.Copy, launch.Address{Base: carry.From}, to)
		if carry.Fill != nil {
			start = inner(carry.Fill, to)
			start.Scalars = []uint64{carry.Value}
		}
		l.Start = append(l.Start, start)
	}
	forward, inputs := loop, loop.Inputs
	if loop.Source != nil {
		forward = loop.Source
	}
	l.Body = w.body(plan, plan.Plan.Steps, loop.Inputs, loop.Results, forward.SlotBytes)
	for i := range l.Body {
		l.Body[i].Stage = outer.Stage
	}
	if plan.Tape.IsWhole() {
		return l
	}
	if loop.Source != nil {
		var results []kernel.Port
		inputs, results, _ = w.Loops.replayPorts(loop)
		l.Replay = w.body(w.Loops[forward], w.Loops.Replayed(forward), inputs, results, forward.SlotBytes)
		for i := range l.Replay {
			l.Replay[i].Replay = true
		}
	}
	slots := plan.Tape.Block * forward.SlotBytes
	kept := launch.Address{Base: loop.Tape, Offset: slots, PerSlot: SnapshotBytes(forward)}
	for i, carry := range forward.Carries {
		working := launch.Address{Base: inputs[i].Operand, Offset: inputs[i].Offset}
		l.Save = append(l.Save, inner(carry.Copy, working, kept))
		l.Restore = append(l.Restore, inner(carry.Copy, kept, working))
		kept.Offset += aligned(carry.Bytes)
	}
	return l
}

// body writes some steps of a body's plan.
func (w *Writer) body(p *LoopPlan, steps []planner.Step, inputs, results []kernel.Port, slotBytes int) []launch.Inner {
	launches := make([]launch.Inner, len(steps))
	for i, step := range steps {
		l := &launches[i]
		l.Launch = w.launch(p.Body, p.Plan, step, func(home kernel.Home, offset int) {
			port := kernel.Port{Operand: launch.InWorkspace}
			switch home.Kind {
			case kernel.InInput:
				port = inputs[home.Index]
			case kernel.InResult:
				port = results[home.Index]
			}
			at := launch.Address{Base: port.Operand, Offset: port.Offset + offset, PerPosition: port.Step}
			if port.OnTape {
				at.PerSlot = slotBytes
			}
			l.At = append(l.At, at)
		})
	}
	return launches
}
