package main

import (
	"cmp"
	"fmt"

	"tc/codegen/cu"
	"tc/cuda"
	"tc/internal/base/host"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
)

// gpuFlags choose the GPU. A plan depends on it, since cuBLAS's workspace does.
type gpuFlags struct {
	Device *int   `placeholder:"N" help:"Which GPU to use: 0 by default."`
	Arch   string `placeholder:"sm_NN" help:"The kind of GPU to plan and build for: by default that of --device, or sm_80 where there is none."`

	local int // the GPU without --device: one for each rank of a machine
}

// choose returns the CUDA back end if the flags ask for it, or if no target is named and a GPU
// works. Otherwise it returns nil.
func (f gpuFlags) choose(target string) (*backend, error) {
	asked := f.Device != nil || f.Arch != ""
	if target != "" && target != "cuda" {
		if asked {
			return nil, usagef("--device and --arch are for --target cuda, not %s", target)
		}
		return nil, nil
	}
	number := *cmp.Or(f.Device, &f.local)
	gpu, noGPU := cuda.Find(number)
	arch := cu.DefaultArch
	switch {
	case f.Arch != "":
		var err error
		if arch, err = cu.ParseArch(f.Arch); err != nil {
			return nil, usagef("--arch: %v", err)
		}
	case noGPU == nil:
		arch = gpu.Arch
	case f.Device != nil:
		return nil, noGPU
	}

	b := cudaBackend(number, arch)
	if asked || target == "cuda" {
		return b, nil
	}
	if noGPU != nil {
		return nil, nil
	}
	_, noBlas := cuda.Blas()
	if err := cmp.Or(b.builder(), noBlas); err != nil {
		say("warning: %v is not used: %v", gpu, err)
		return nil, nil
	}
	return b, nil
}

func cudaBackend(number int, arch cu.Arch) *backend {
	var started *cuda.Libraries // for the next device
	return &backend{
		name: "cuda", target: *cu.Target(arch), arch: arch.String(),
		builder: func() error { _, err := cuda.Compiler(); return err },
		build:   func(p *launch.Program) ([]byte, error) { return cuda.Build(p, arch) },
		sources: func(p *launch.Program) (map[string]string, error) { return cuda.Sources(p, arch) },
		start: func(p *launch.Program, f deviceFlags) (err error) {
			started, err = cuda.Start(p, cuda.Options{Device: number, Arch: arch, World: f.world})
			return err
		},
		free: func(deviceFlags) (int, error) {
			gpu, err := cuda.Find(number)
			if err != nil {
				return 0, err
			}
			free, err := gpu.Free()
			return max(free-cuda.Headroom, 0), err
		},
		open: func(_ *graph.Program, p *launch.Program, objects []byte, f deviceFlags) (device.Device, error) {
			return cuda.Open(p, cuda.Options{Cubins: objects, Libraries: started})
		},
	}
}

// A gpuSummary is the part of run.json that tells of a GPU's memory.
type gpuSummary struct {
	Name      string `json:"name"`
	Arch      string `json:"arch"`
	Allocated int    `json:"allocated_bytes"` // the arena, as the driver measures it
	// The driver tells only what is free on the whole GPU, so other processes count as context.
	Context int `json:"context_bytes"`
	Used    int `json:"used_bytes"`
	Refused int `json:"refused_products"` // kinds of product that cuBLAS has no algorithm for
}

// measureGPU gives nil for a device that is no GPU.
func measureGPU(d device.Device, arena int) *gpuSummary {
	opened, ok := d.(*cuda.Device)
	if !ok {
		return nil
	}
	gpu, usage := opened.GPU(), opened.Usage()
	return &gpuSummary{gpu.Name, gpu.Arch.String(), usage.Arena, usage.Total - arena, usage.Total, opened.RefusedProducts()}
}

func (s *gpuSummary) String() string {
	return fmt.Sprintf("on %s: the arena %s + the context and any other process %s = %s, as nvidia-smi will show",
		s.Name, host.Size(s.Used-s.Context), host.Size(s.Context), host.Size(s.Used))
}
