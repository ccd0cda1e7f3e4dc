package driver

import (
	"cmp"
	"fmt"

	"tc/codegen/cu"
	"tc/cuda"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
)

// chooseGPU returns the CUDA back end if the options ask for it, or if no target is named and a GPU
// works. Otherwise it returns nil.
func chooseGPU(o *Options) (backend, error) {
	asked := o.Target == "cuda" || o.Device != nil || o.Arch != ""
	if o.Target != "" && o.Target != "cuda" {
		if asked {
			return nil, badOption("--device and --arch are for --target cuda, not %s", o.Target)
		}
		return nil, nil
	}
	number, err := gpuNumber(o)
	if err != nil {
		return nil, err
	}
	b := &gpuBackend{options: cuda.Options{Device: number, Arch: cu.DefaultArch, World: o.World}}
	gpu, noGPU := cuda.Find(number)
	switch {
	case o.Arch != "":
		if b.options.Arch, err = cu.ParseArch(o.Arch); err != nil {
			return nil, badOption("--arch: %v", err)
		}
	case noGPU == nil:
		b.options.Arch = gpu.Arch
	case o.Device != nil:
		return nil, noGPU
	}
	if !asked {
		if noGPU != nil {
			return nil, nil
		}
		_, noBlas := cuda.Blas()
		if err := cmp.Or(b.canBuild(), noBlas); err != nil {
			o.Say("warning: %v is not used: %v", gpu, err)
			return nil, nil
		}
	}
	o.Target, o.Arch = "cuda", b.options.Arch.String()
	return b, nil
}

// gpuNumber is the GPU that --device names. Without that, the ranks of a machine take one GPU each.
func gpuNumber(o *Options) (int, error) {
	if o.Device != nil {
		return *o.Device, nil
	}
	// A launcher that gives each rank a GPU of its own hides the others from it.
	gpus, _ := cuda.GPUs()
	if o.World == nil || len(gpus) <= 1 {
		return 0, nil
	}
	place := o.World.Place()
	if place.Locals > len(gpus) {
		return 0, fmt.Errorf("%s has %d ranks and %d GPUs, and each rank needs its own",
			place.Host, place.Locals, len(gpus))
	}
	return place.LocalRank, nil
}

type gpuBackend struct{ options cuda.Options }

func (b *gpuBackend) target() kernel.Target { return *cu.Target(b.options.Arch) }

func (b *gpuBackend) canBuild() error {
	_, err := cuda.Compiler()
	return err
}

func (b *gpuBackend) sources(p *launch.Program) (map[string]string, error) {
	return cuda.Sources(p, b.options.Arch)
}

func (b *gpuBackend) build(p *launch.Program) ([]byte, error) { return cuda.Build(p, b.options.Arch) }

func (b *gpuBackend) start(p *launch.Program) (err error) {
	b.options.Libraries, err = cuda.Start(p, b.options)
	return err
}

func (b *gpuBackend) free() (int, error) {
	gpu, err := cuda.Find(b.options.Device)
	if err != nil {
		return 0, err
	}
	free, err := gpu.Free()
	return max(free-cuda.Headroom, 0), err
}

func (b *gpuBackend) open(plan *build.Plan, objects []byte, offload string) (device.Device, error) {
	options := b.options
	options.Offload = offload
	options.Cubins, b.options.Libraries = objects, nil // the device takes the libraries over
	return cuda.Open(plan.Launch, options)
}

// A GPUUsage is the GPU memory that a session has taken, as run.json records it.
type GPUUsage struct {
	Name      string `json:"name"`
	Arch      string `json:"arch"`
	Allocated int    `json:"allocated_bytes"` // the arena, as the driver measures it
	// The driver tells only what is free on the whole GPU, so other processes count as context.
	Context int `json:"context_bytes"`
	Used    int `json:"used_bytes"`
	Refused int `json:"refused_products"` // kinds of product that cuBLAS has no algorithm for
}

// GPU returns the session's GPU usage, or nil if it does not run on a GPU.
func (s *Session) GPU() *GPUUsage {
	d, ok := s.device.(*cuda.Device)
	if !ok {
		return nil
	}
	gpu, usage := d.GPU(), d.Usage()
	return &GPUUsage{
		Name: gpu.Name, Arch: gpu.Arch.String(),
		Allocated: usage.Arena, Context: usage.Total - s.Plan.Arena, Used: usage.Total,
		Refused: d.RefusedProducts(),
	}
}
