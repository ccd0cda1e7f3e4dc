package cuda

import (
	"errors"
	"fmt"
	"time"

	"tc/cuda/internal/nvidia"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
)

// blockingVariable is CUDA's own switch for finding the kernel behind a fault.
const blockingVariable = "CUDA_LAUNCH_BLOCKING"

// A pipeline keeps the GPU busy. While one run computes, the next run's inputs are uploaded on a stream of their own.
// They go to a staging area first, since the running step may still be using their place in the arena.
//
//	upload:   (after staging is free) pinned -> staging
//	compute:  (after staged) staging -> inputs, the graph, results -> pinned
type pipeline struct {
	compute, upload     nvidia.Stream
	staging             nvidia.Pointer
	staged, stagingFree nvidia.Event
	began, ended        nvidia.Event // to time a launch in Step

	runs                 [device.MaxWaiting]run // used round-robin
	submitted, collected int
}

// A run is the host's side of one Submit.
type run struct {
	routine *launch.Routine
	in, out nvidia.Pinned
	done    nvidia.Event
}

// openPipeline makes the streams and events, and pinned buffers that are large enough for any routine.
func (d *Device) openPipeline() error {
	arch, in, out := d.libraries.arch, 1, 1
	for _, routine := range d.program.Routines {
		in, out = max(in, routine.In.Bytes), max(out, routine.Out.Bytes)
	}
	if d.program.Reserved.Bytes < arch.BlasWorkspace()+in {
		return fmt.Errorf("the program was not planned for %v", arch)
	}
	d.staging = d.at(d.program.Reserved.Offset + arch.BlasWorkspace())

	event := func(e *nvidia.Event, timed bool) func() error {
		return keep(d, e, func() (nvidia.Event, error) { return d.driver.NewEvent(timed) })
	}
	pin := func(p *nvidia.Pinned, bytes int) func() error {
		return keep(d, p, func() (nvidia.Pinned, error) { return d.driver.Pin(bytes) })
	}
	steps := []func() error{
		keep(d, &d.compute, d.driver.NewStream), keep(d, &d.upload, d.driver.NewStream),
		event(&d.staged, false), event(&d.stagingFree, false), event(&d.began, true), event(&d.ended, true),
	}
	for i := range d.runs {
		r := &d.runs[i]
		steps = append(steps, pin(&r.in, in), pin(&r.out, out), event(&r.done, false))
	}
	return inOrder(steps...)
}

// Submit implements device.Device.
func (d *Device) Submit(number int, count graph.Count, inputs [][]byte) error {
	return d.submit(number, count, inputs, func(routine *launch.Routine) error {
		if captured := d.graphs[number]; captured != 0 {
			return d.faulted(d.driver.Replay(d.compute, captured))
		}
		if !d.blocking {
			return d.queue(routine)
		}
		return d.step(routine, func(int, time.Duration) {})
	})
}

// Step implements device.Stepper.
func (d *Device) Step(number int, count graph.Count, inputs [][]byte, visit func(int, time.Duration)) error {
	return d.submit(number, count, inputs, func(routine *launch.Routine) error { return d.step(routine, visit) })
}

// submit queues a run: the upload of its inputs, whatever compute queues, and the download of its results.
func (d *Device) submit(number int, count graph.Count, inputs [][]byte, compute func(*launch.Routine) error) error {
	if d.submitted-d.collected == len(d.runs) {
		return device.ErrBusy
	}
	if err := d.program.CheckInputs(number, inputs); err != nil {
		return err
	}
	routine := &d.program.Routines[number]
	r := &d.runs[d.submitted%len(d.runs)]
	r.routine = routine
	count.Put(slotIn(r.in, routine.In, routine.Counters))
	for i, slot := range routine.Inputs {
		copy(slotIn(r.in, routine.In, slot), inputs[i])
	}
	return d.gpu.enter(func() error {
		err := inOrder(
			func() error { return d.faulted(d.send(r)) },
			func() error { return compute(routine) },
			func() error { return d.faulted(d.receive(r)) },
		)
		if err == nil {
			d.submitted++
		}
		return err
	})
}

// slotIn is a slot's bytes within data, which is the host's copy of the larger slot whole.
func slotIn(data []byte, whole, slot launch.Slot) []byte {
	if slot.Bytes == 0 {
		return nil
	}
	return data[slot.Offset-whole.Offset:][:slot.Bytes:slot.Bytes]
}

// send queues the copies of a run's inputs: to the staging area, and from there to their place.
func (d *Device) send(r *run) error {
	in := r.routine.In
	return inOrder(
		func() error { return d.driver.After(d.upload, d.stagingFree) },
		func() error { return d.driver.Upload(d.upload, d.staging, r.in[:in.Bytes]) },
		func() error { return d.driver.Record(d.upload, d.staged) },
		func() error { return d.driver.After(d.compute, d.staged) },
		func() error { return d.driver.Copy(d.compute, d.at(in.Offset), d.staging, in.Bytes) },
		func() error { return d.driver.Record(d.compute, d.stagingFree) },
	)
}

// receive queues the copy of a run's results to the host, and the event that Collect waits for.
func (d *Device) receive(r *run) error {
	if out := r.routine.Out; out.Bytes > 0 {
		if err := d.driver.Download(d.compute, r.out[:out.Bytes], d.at(out.Offset)); err != nil {
			return err
		}
	}
	return d.driver.Record(d.compute, r.done)
}

// step runs launches one by one and waits for each, so that a fault is known to be that launch's.
func (d *Device) step(routine *launch.Routine, visit func(launch int, took time.Duration)) error {
	for i := range routine.Launches {
		l := &routine.Launches[i]
		var took time.Duration
		err := inOrder(
			func() error { return d.transferNow(l, launch.In) },
			func() error { return d.driver.Record(d.compute, d.began) },
			func() error { return d.launchAll(l.Unrolled()) },
			func() error { return d.failed(l, d.driver.Record(d.compute, d.ended)) },
			func() error { return d.failed(l, d.driver.Await(d.ended)) },
			func() (err error) { took, err = d.driver.Elapsed(d.began, d.ended); return err },
			func() error { return d.transferNow(l, launch.Out) },
		)
		if err != nil {
			return err
		}
		visit(i, took)
	}
	return nil
}

// Collect implements device.Device.
func (d *Device) Collect() ([][]byte, error) {
	if d.collected == d.submitted {
		return nil, errors.New("no run waits to be collected")
	}
	r := &d.runs[d.collected%len(d.runs)]
	d.collected++
	if err := d.gpu.enter(func() error { return d.faulted(d.driver.Await(r.done)) }); err != nil {
		return nil, err
	}
	results := make([][]byte, len(r.routine.Results))
	for i, slot := range r.routine.Results {
		results[i] = slotIn(r.out, r.routine.Out, slot)
	}
	return results, nil
}

// faulted adds advice to an error that any earlier kernel may have caused: the driver does not say which node of a
// graph failed. It returns nil for nil.
func (d *Device) faulted(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v failed: %w\nrun again with %s=1 to learn the kernel and its source line",
		d.gpu, err, blockingVariable)
}
