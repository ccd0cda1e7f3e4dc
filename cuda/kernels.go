package cuda

// This file loads kernels onto the GPU, and launches them.

import (
	"cmp"
	"fmt"
	"iter"

	"tc/codegen/cu"
	"tc/cuda/internal/nvidia"
	"tc/internal/ir/launch"
)

func (d *Device) load(cubins [][]byte) error {
	d.functions = make([][]nvidia.Function, len(cubins))
	for i, cubin := range cubins {
		if cubin == nil {
			continue
		}
		var err error
		if d.functions[i], err = d.loadModule(cubin, d.libraries.codes[i].Entries); err != nil {
			return fmt.Errorf("cannot load %s: %w", describe(d.program, firstLaunch(d.program, i)), err)
		}
	}
	return nil
}

func (d *Device) loadModule(cubin []byte, entries []cu.Entry) (functions []nvidia.Function, err error) {
	var module nvidia.Module
	if err := keep(d, &module, func() (nvidia.Module, error) { return d.driver.Load(cubin) })(); err != nil {
		return nil, err
	}
	functions = make([]nvidia.Function, len(entries))
	for i, entry := range entries {
		if functions[i], err = d.driver.Function(module, entry.Name, entry.Shared); err != nil {
			return nil, err
		}
	}
	return functions, nil
}

// runProductsOnce makes cuBLAS load the code of each algorithm now, and not during a capture, where it may not
// allocate. The products run on garbage, and the arena is cleared afterwards.
func (d *Device) runProductsOnce() error {
	ran := make([]bool, len(d.program.Kernels))
	for _, routine := range d.program.Routines {
		for l := range routine.Unrolled {
			if d.libraries.products[l.Kernel] == nil || ran[l.Kernel] {
				continue
			}
			ran[l.Kernel] = true
			if err := cmp.Or(d.launch(l), d.failed(l, d.driver.Finish(d.compute))); err != nil {
				return err
			}
		}
	}
	return nil
}

// queue queues a routine's launches, with their transfers.
func (d *Device) queue(routine *launch.Routine) error {
	for i := range routine.Launches {
		l := &routine.Launches[i]
		err := inOrder(
			func() error { return d.transfer(l, launch.In) },
			func() error { return d.launchAll(l.Unrolled()) },
			func() error { return d.transfer(l, launch.Out) },
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// launchAll queues launches on the compute stream.
func (d *Device) launchAll(launches iter.Seq[*launch.Launch]) error {
	for l := range launches {
		if err := d.launch(l); err != nil {
			return err
		}
	}
	return nil
}

// launch queues one launch on the compute stream.
func (d *Device) launch(l *launch.Launch) error {
	if d.program.Kernels[l.Kernel].Collective() != nil {
		return d.failed(l, d.communicate(l))
	}
	arguments := make([]uint64, 0, len(l.Operands)+len(l.Scalars)+1)
	for _, offset := range l.Operands {
		arguments = append(arguments, uint64(d.at(offset)))
	}
	arguments = append(append(arguments, l.Scalars...), uint64(d.at(l.Workspace.Offset)))

	if product := d.libraries.products[l.Kernel]; product != nil {
		return d.failed(l, product.Run(d.compute, arguments, d.at(d.program.Reserved.Offset)))
	}
	for i, entry := range d.libraries.codes[l.Kernel].Entries {
		function := d.functions[l.Kernel][i]
		if err := d.driver.Launch(d.compute, function, entry.Grid, entry.Block, entry.Shared, arguments); err != nil {
			return d.failed(l, err)
		}
	}
	return nil
}

// failed adds to an error the launch that it came from. It returns nil for nil.
func (d *Device) failed(l *launch.Launch, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s failed on %v: %w", describe(d.program, l), d.gpu, err)
}

// describe names a launch's kernel as Sources does, and the line that it comes from.
func describe(p *launch.Program, l *launch.Launch) string {
	name := "kernel " + kernelName(p, l.Kernel)
	if l.Place == 0 {
		return name
	}
	return fmt.Sprintf("%s (from %v)", name, p.Places[l.Place])
}

func kernelName(p *launch.Program, kernel int) string {
	return fmt.Sprintf("k%d_%s", kernel, p.Kernels[kernel].Name())
}

// firstLaunch finds a launch of a kernel.
func firstLaunch(p *launch.Program, kernel int) *launch.Launch {
	for _, routine := range p.Routines {
		for l := range routine.Unrolled {
			if l.Kernel == kernel {
				return l
			}
		}
	}
	return &launch.Launch{Kernel: kernel}
}
