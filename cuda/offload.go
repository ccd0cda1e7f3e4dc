package cuda

// This file has the second space. In pinned memory, each transfer is a copy on the stream of its direction, and so a
// branch of the step's graph. A GPU cannot reach a file, so there the host passes each transfer through a small pinned
// buffer, and queues the launches itself as they become ready.

import (
	"cmp"
	"time"

	"tc/cuda/internal/nvidia"
	"tc/internal/ir/launch"
	"tc/internal/runtime/offload"
)

// RelayBytes is the size of the pinned buffer that each direction of a file's transfers goes through.
const RelayBytes = 8 << 20

type secondSpace struct {
	streams [2]nvidia.Stream
	// Each transfer that is under way has an event: that it has ended or, with a file, that it may begin. They are used
	// round-robin.
	events  [2][]nvidia.Event
	idle    nvidia.Event // the compute stream has reached a transfer's start
	stalled time.Duration

	pinned nvidia.Pinned

	file   *offload.File
	relays [2]nvidia.Pinned
	mover  *offload.Mover
}

// openSecondSpace makes it in a folder, or in pinned memory if dir is "".
func (d *Device) openSecondSpace(dir string) (err error) {
	if d.program.Offloaded == 0 {
		return nil
	}
	event := func() (nvidia.Event, error) { return d.driver.NewEvent(false) }
	pin := func(p *nvidia.Pinned, bytes int) func() error {
		return keep(d, p, func() (nvidia.Pinned, error) { return d.driver.Pin(bytes) })
	}
	steps := []func() error{keep(d, &d.idle, event)}
	for direction := range d.streams {
		steps = append(steps, keep(d, &d.streams[direction], d.driver.NewStream))
		d.events[direction] = make([]nvidia.Event, mostUnderWay(d.program, launch.Direction(direction)))
		for i := range d.events[direction] {
			steps = append(steps, keep(d, &d.events[direction][i], event))
		}
	}
	if dir == "" {
		err = inOrder(append(steps, pin(&d.pinned, d.program.Offloaded))...)
		clear(d.pinned)
		return err
	}
	if d.file, err = offload.Create(dir, d.program.Offloaded); err != nil {
		return err
	}
	d.mover = offload.NewMover(d.relay)
	return inOrder(append(steps, pin(&d.relays[launch.In], RelayBytes), pin(&d.relays[launch.Out], RelayBytes))...)
}

// mostUnderWay is the longest run of transfers that begins with one which has not been waited for.
func mostUnderWay(p *launch.Program, d launch.Direction) (most int) {
	for _, routine := range p.Routines {
		started := 0
		for i := range routine.Launches {
			for _, t := range routine.Launches[i].Around(d) {
				if t.Wait {
					most = max(most, started-t.Number)
				} else {
					started++
				}
			}
		}
	}
	return most
}

func (d *Device) eventOf(direction launch.Direction, t launch.Transfer) nvidia.Event {
	return d.events[direction][t.Number%len(d.events[direction])]
}

// transfer queues the starts and the waits of one direction that go with a launch.
func (d *Device) transfer(l *launch.Launch, direction launch.Direction) error {
	transfers := l.Around(direction)
	for _, t := range transfers {
		var err error
		switch event, stream := d.eventOf(direction, t), d.streams[direction]; {
		case d.file != nil && t.Wait:
		case d.file != nil:
			err = d.driver.Record(d.compute, event)
		case t.Wait:
			err = d.driver.After(d.compute, event)
		default:
			err = inOrder(
				func() error { return d.driver.Record(d.compute, d.idle) },
				func() error { return d.driver.After(stream, d.idle) },
				func() error { return d.copy(direction, t.Offset, d.pinned[t.Away:][:t.Bytes]) },
				func() error { return d.driver.Record(stream, event) },
			)
		}
		if err != nil {
			return d.faulted(err)
		}
	}
	if d.file == nil || transfers == nil {
		return nil
	}
	return d.mover.Do(direction, transfers)
}

// copy queues a copy between the arena and pinned memory.
func (d *Device) copy(direction launch.Direction, offset int, pinned []byte) error {
	if direction == launch.In {
		return d.driver.Upload(d.streams[direction], d.at(offset), pinned)
	}
	return d.driver.Download(d.streams[direction], pinned, d.at(offset))
}

// relay makes a transfer between the arena and the file, on the mover's goroutine.
func (d *Device) relay(direction launch.Direction, t launch.Transfer) error {
	return d.gpu.enter(func() error {
		err := d.faulted(d.driver.Await(d.eventOf(direction, t)))
		for done := 0; done < t.Bytes && err == nil; done += RelayBytes {
			piece := d.relays[direction][:min(RelayBytes, t.Bytes-done)]
			onGPU := func() error {
				return d.faulted(cmp.Or(d.copy(direction, t.Offset+done, piece), d.driver.Finish(d.streams[direction])))
			}
			if direction == launch.In {
				err = inOrder(func() error { return d.file.Read(t.Away+done, piece) }, onGPU)
			} else {
				err = inOrder(onGPU, func() error { return d.file.Write(t.Away+done, piece) })
			}
		}
		return err
	})
}

// transferNow is transfer for Step. It blocks until the waits have ended, and counts their time.
func (d *Device) transferNow(l *launch.Launch, direction launch.Direction) error {
	if l.Around(direction) == nil {
		return nil
	}
	defer func(begun time.Time) { d.stalled += time.Since(begun) }(time.Now())
	return inOrder(
		func() error { return d.transfer(l, direction) },
		func() error { return d.faulted(d.driver.Finish(d.compute)) },
	)
}

// Waited implements device.Stepper.
func (d *Device) Waited() time.Duration { return d.stalled }

// accessOffloaded reads or writes the second space, once all runs have ended.
func (d *Device) accessOffloaded(direction launch.Direction, offset int, data []byte) error {
	if err := d.gpu.enter(func() error { return d.faulted(d.driver.Finish(d.compute)) }); err != nil {
		return err
	}
	switch {
	case d.file != nil && direction == launch.In:
		return d.file.Read(offset, data)
	case d.file != nil:
		return d.file.Write(offset, data)
	case direction == launch.In:
		copy(data, d.pinned[offset:])
	default:
		copy(d.pinned[offset:], data)
	}
	return nil
}
