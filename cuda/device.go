// Package cuda runs a launch list on an NVIDIA GPU. It makes one allocation there, the arena, and
// replays each routine as one CUDA graph, unless its loops are too long for one.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"tc/codegen/cu"
	"tc/cuda/internal/nvidia"
	"tc/internal/base/host"
	"tc/internal/ir/launch"
	"tc/internal/runtime/mpi"
)

// Options say where a program runs.
type Options struct {
	Device  int
	Arch    cu.Arch    // that the program was planned for; 0 is the GPU's own
	Cubins  []byte     // from Build; those that are missing, or for another GPU, are built
	World   *mpi.World // for a program with collectives
	Offload string     // the folder for a program's second space; "" for pinned memory

	Libraries *Libraries // from Start, whose Device, Arch and World then apply; if nil, Open calls Start
}

// Usage is what the driver says of a GPU's memory, in bytes.
type Usage struct {
	Arena int // how much the free memory fell when the arena was allocated, so it is in whole pages
	Total int // taken on the whole GPU, by any process
}

// A Device is a program on a GPU. It is a device.Stepper.
type Device struct {
	gpu     *GPU
	driver  nvidia.Driver
	program *launch.Program
	arena   nvidia.Pointer
	usage   Usage

	owned     []nvidia.Resource // for Close to release
	libraries *Libraries
	functions [][]nvidia.Function // by kernel, and then by entry
	graphs    []nvidia.Graph      // by routine; 0 if it has no launches or too many, if blocking, or with a file
	blocking  bool                // CUDA_LAUNCH_BLOCKING is 1
	pipeline
	collectives
	secondSpace
}

// Open builds a program's kernels and gives it its arena.
func Open(p *launch.Program, options Options) (*Device, error) {
	libraries := options.Libraries
	if libraries == nil {
		var err error
		if libraries, err = Start(p, options); err != nil {
			return nil, err
		}
	}
	gpu := libraries.gpu
	d := &Device{gpu: gpu, driver: gpu.driver, program: p, libraries: libraries}
	d.graphs = make([]nvidia.Graph, len(p.Routines))
	cubins, err := build(p, libraries.codes, libraries.arch, gpu.Arch, options.Cubins)
	if err == nil {
		err = gpu.enter(func() error {
			return inOrder(
				d.allocate,
				d.openPipeline,
				d.openNetwork,
				func() error { return d.openSecondSpace(options.Offload) },
				func() error { return d.load(cubins) },
				d.runProductsOnce,
				d.capture,
				d.initialize,
				d.measureMemory,
			)
		})
	}
	if err != nil {
		libraries.communicator = nil // closing it could wait for ranks that have not failed
		_ = d.Close()                // the first error is the one to report
		return nil, d.explainOutOfMemory(err)
	}
	return d, nil
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// keep returns a step for inOrder that creates a resource, stores it in *into, and remembers it for Close.
func keep[R nvidia.Resource](d *Device, into *R, create func() (R, error)) func() error {
	return func() (err error) {
		if *into, err = create(); err == nil {
			d.owned = append(d.owned, *into)
		}
		return err
	}
}

func (d *Device) allocate() error {
	var before, after int
	err := inOrder(
		func() (err error) { before, err = d.driver.FreeMemory(); return err },
		keep(d, &d.arena, func() (nvidia.Pointer, error) { return d.driver.Allocate(d.program.Arena) }),
		func() (err error) { after, err = d.driver.FreeMemory(); return err },
	)
	d.usage.Arena = before - after
	return err
}

func (d *Device) at(offset int) nvidia.Pointer { return d.arena + nvidia.Pointer(offset) }

// initialize clears the arena, and writes the constants to it.
func (d *Device) initialize() error {
	if err := d.driver.Zero(d.compute, d.arena, d.program.Arena); err != nil {
		return err
	}
	for _, constant := range d.program.Constants {
		if err := d.Poke(constant.Offset, []byte(constant.Data)); err != nil {
			return err
		}
	}
	return d.driver.Finish(d.compute)
}

// capture records every routine as a CUDA graph now, so that a lack of memory shows before the first step.
func (d *Device) capture() error {
	if d.blocking = os.Getenv(blockingVariable) == "1"; d.blocking {
		return nil
	}
	for number, routine := range d.program.Routines {
		if len(routine.Launches) == 0 || isTooLong(&routine) || d.file != nil {
			continue
		}
		var captured nvidia.Graph
		err := keep(d, &captured, func() (nvidia.Graph, error) {
			return d.driver.Capture(d.compute, func() error { return d.queue(&routine) })
		})()
		if err != nil {
			return err
		}
		d.graphs[number] = captured
	}
	return nil
}

// maxUnrolled is the most launches that loops may add to a CUDA graph. The driver keeps each one outside the arena, so
// longer loops are queued launch by launch in every step, which takes no memory.
const maxUnrolled = 1 << 15

func isTooLong(routine *launch.Routine) bool {
	room := len(routine.Launches) + maxUnrolled
	for range routine.Unrolled {
		if room--; room < 0 {
			break
		}
	}
	return room < 0
}

// explainOutOfMemory adds sizes and advice to an out-of-memory error. It returns other errors as they are.
func (d *Device) explainOutOfMemory(err error) error {
	free, failed := d.gpu.Free()
	if failed != nil || !errors.Is(err, nvidia.ErrOutOfMemory) {
		return err
	}
	return fmt.Errorf("%w: the arena takes %s, and %v has %s free of %s\n"+
		"--budget %d leaves room for the driver; tc plan --tradeoff shows what that costs",
		nvidia.ErrOutOfMemory, host.Size(d.program.Arena), d.gpu, host.Size(free), host.Size(d.gpu.Memory),
		max(0, min(free, d.program.Arena)-Headroom))
}

func (d *Device) measureMemory() error {
	free, err := d.driver.FreeMemory()
	d.usage.Total = d.gpu.Memory - free
	return err
}

// Usage is the GPU's memory as it was once the program had loaded.
func (d *Device) Usage() Usage { return d.usage }

// RefusedProducts counts the kinds of matrix product that cuBLAS has no algorithm for, and that
// generated kernels do instead.
func (d *Device) RefusedProducts() int { return d.libraries.refused }

// GPU is where the program runs.
func (d *Device) GPU() *GPU { return d.gpu }

// Write implements device.Device.
func (d *Device) Write(variable, offset int, data []byte) error {
	at, offloaded, err := d.program.Locate(variable, offset, len(data))
	if err != nil {
		return err
	}
	if offloaded {
		return d.accessOffloaded(launch.Out, at, data)
	}
	return d.Poke(at, data)
}

// Read implements device.Device.
func (d *Device) Read(variable, offset int, into []byte) error {
	at, offloaded, err := d.program.Locate(variable, offset, len(into))
	if err := cmp.Or(err, d.mover.Failure(), d.file.Check()); err != nil {
		return err
	}
	if offloaded {
		return d.accessOffloaded(launch.In, at, into)
	}
	return d.Peek(at, into)
}

// Poke implements device.Stepper.
func (d *Device) Poke(offset int, data []byte) error {
	return d.copyAndWait(offset, len(data), func() error { return d.driver.Upload(d.compute, d.at(offset), data) })
}

// Peek implements device.Stepper.
func (d *Device) Peek(offset int, into []byte) error {
	return d.copyAndWait(offset, len(into), func() error { return d.driver.Download(d.compute, into, d.at(offset)) })
}

// copyAndWait runs a copy after all earlier work, and waits for it.
func (d *Device) copyAndWait(offset, bytes int, start func() error) error {
	if offset < 0 || offset+bytes > d.program.Arena {
		return fmt.Errorf("the arena has no bytes [%d, %d)", offset, offset+bytes)
	}
	if bytes == 0 {
		return nil
	}
	return d.gpu.enter(func() error {
		return d.faulted(inOrder(start, func() error { return d.driver.Finish(d.compute) }))
	})
}

// Close implements device.Device.
func (d *Device) Close() error {
	d.mover.Close()
	err := d.file.Close()
	d.mover, d.file = nil, nil
	return d.gpu.enter(func() error {
		if d.compute != 0 {
			err = cmp.Or(err, d.driver.Finish(d.compute))
		}
		d.libraries.closeBlas()
		for _, resource := range slices.Backward(d.owned) {
			err = cmp.Or(err, d.driver.Release(resource))
		}
		d.compute, d.owned = 0, nil
		return cmp.Or(err, d.libraries.closeNCCL())
	})
}
