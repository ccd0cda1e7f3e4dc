package cuda

import (
	"fmt"

	"tc/codegen/cu"
	"tc/cuda/internal/nvidia"
	"tc/internal/launch"
)

type loadedKernel struct {
	entries   []cu.Entry
	functions []nvidia.Function // of the entries
	product   *nvidia.Product   // may be nil
}

func (d *Device) load(codes []cu.Code, cubins [][]byte, arch cu.Arch) error {
	d.kernels = make([]loadedKernel, len(codes))
	for i, code := range codes {
		if code.Gemm != nil && d.multiplier == nil {
			library, err := blas()
			if err != nil {
				return err
			}
			if d.multiplier, err = library.NewMultiplier(d.at(d.program.Reserved.Offset), arch.BlasWorkspace()); err != nil {
				return fmt.Errorf("cuBLAS does not start: %w", err)
			}
		}
		if err := d.loadKernel(&d.kernels[i], code, cubins[i]); err != nil {
			return fmt.Errorf("cannot load %s: %w", describe(d.program, firstLaunch(d.program, i)), err)
		}
	}
	return nil
}

func (d *Device) loadKernel(k *loadedKernel, code cu.Code, cubin []byte) (err error) {
	var module nvidia.Module
	if cubin != nil {
		if err := keep(d, &module, func() (nvidia.Module, error) { return d.driver.Load(cubin) })(); err != nil {
			return err
		}
	}
	k.entries, k.functions = code.Entries, make([]nvidia.Function, len(code.Entries))
	for i, entry := range code.Entries {
		if k.functions[i], err = d.driver.Function(module, entry.Name, entry.Shared); err != nil {
			return err
		}
	}
	if code.Gemm != nil {
		k.product, err = d.multiplier.Prepare(code.Gemm)
	}
	return err
}

// launch gives one launch to the stream.
func (d *Device) launch(l *launch.Launch) error {
	if d.program.Kernels[l.Kernel].Collective() != nil {
		return d.failed(l, d.communicate(l))
	}
	arguments := make([]uint64, 0, len(l.Operands)+len(l.Scalars)+1)
	for _, offset := range l.Operands {
		arguments = append(arguments, uint64(d.at(offset)))
	}
	arguments = append(append(arguments, l.Scalars...), uint64(d.at(l.Workspace.Offset)))

	k := d.kernels[l.Kernel]
	for i, entry := range k.entries {
		if err := d.driver.Launch(d.compute, k.functions[i], entry.Grid, entry.Block, entry.Shared, arguments); err != nil {
			return d.failed(l, err)
		}
	}
	if k.product != nil {
		return d.failed(l, k.product.Run(d.compute, arguments))
	}
	return nil
}

// failed names the launch that an error came from. It keeps nil.
func (d *Device) failed(l *launch.Launch, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s failed on %v: %w", describe(d.program, l), d.gpu, err)
}

// describe names a launch's kernel as Sources does, and the line that it comes from.
func describe(p *launch.Program, l *launch.Launch) string {
	name := "kernel " + kernelName(p, l.Kernel)
	if l.Origin == nil {
		return name
	}
	return fmt.Sprintf("%s (from %v)", name, l.Origin.Span)
}

func kernelName(p *launch.Program, kernel int) string {
	return fmt.Sprintf("k%d_%s", kernel, p.Kernels[kernel].Name())
}

// firstLaunch finds a launch of a kernel, in the first routine by name that has one.
func firstLaunch(p *launch.Program, kernel int) *launch.Launch {
	first, name := &launch.Launch{Kernel: kernel}, "\xff"
	for _, routine := range p.Routines {
		for i, l := range routine.Launches {
			if l.Kernel == kernel && routine.Name < name {
				first, name = &routine.Launches[i], routine.Name
			}
		}
	}
	return first
}
