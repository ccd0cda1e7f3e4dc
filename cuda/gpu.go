package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"

	"tc/codegen/cu"
	"tc/cuda/internal/nvidia"
)

// Each library is loaded when first needed, and is never unloaded.
var (
	driver = sync.OnceValues(nvidia.OpenDriver)
	nvrtc  = sync.OnceValues(func() (*nvidia.NVRTC, error) { return nvidia.OpenNVRTC(driverVersion()) })
	blas   = sync.OnceValues(func() (*nvidia.Blas, error) { return nvidia.OpenBlas(driverVersion()) })
)

// driverVersion is 0 where there is no GPU.
func driverVersion() nvidia.Version {
	d, err := driver()
	if err != nil {
		return 0
	}
	return d.Version()
}

// A GPU is one of the machine's GPUs.
type GPU struct {
	Number int
	Name   string
	Arch   cu.Arch
	Memory int // bytes

	driver nvidia.Driver
	// context is made when first needed and never released, since making it takes a good part of a second.
	context func() (nvidia.Context, error)
}

var gpus = sync.OnceValues(func() ([]*GPU, error) {
	d, err := driver()
	if err != nil {
		return nil, err
	}
	count, err := d.Devices()
	if err != nil {
		return nil, err
	}
	all := make([]*GPU, count)
	for i := range all {
		p, err := d.Describe(i)
		if err != nil {
			return nil, fmt.Errorf("GPU %d: %w", i, err)
		}
		all[i] = &GPU{
			Number: i, Name: p.Name, Arch: cu.Arch(p.Capability), Memory: p.Memory,
			driver:  d,
			context: sync.OnceValues(func() (nvidia.Context, error) { return d.Retain(i) }),
		}
	}
	return all, nil
})

// GPUs lists the machine's GPUs.
func GPUs() ([]*GPU, error) { return gpus() }

// Find gives the GPU with a number, counted from 0.
func Find(number int) (*GPU, error) {
	all, err := gpus()
	if err != nil {
		return nil, err
	}
	if number < 0 || number >= len(all) {
		return nil, fmt.Errorf("there is no GPU %d; the machine has %v", number, all)
	}
	if _, err := cu.ParseArch(all[number].Arch.String()); err != nil {
		return nil, fmt.Errorf("%v is too old: tc needs sm_70 or later", all[number])
	}
	return all[number], nil
}

func (g *GPU) String() string { return fmt.Sprintf("GPU %d (%s, %v)", g.Number, g.Name, g.Arch) }

// enter runs work with the GPU's context current. That is a state of the OS thread, so the goroutine is locked to it.
func (g *GPU) enter(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	context, err := g.context()
	if err == nil {
		err = g.driver.Push(context)
	}
	if err != nil {
		return fmt.Errorf("cannot use %v: %w", g, err)
	}
	return cmp.Or(work(), g.driver.Pop())
}

// Free is the bytes of the GPU's memory that are unused, after this process has made its context.
func (g *GPU) Free() (free int, err error) {
	err = g.enter(func() error {
		free, err = g.driver.FreeMemory()
		return err
	})
	return free, err
}

// Headroom is the bytes to leave free beside an arena, for what the driver still allocates after the Libraries have
// started: the kernels' code, and graphs. It is an estimate.
const Headroom = 256 << 20

// Compiler says which NVRTC builds kernels.
func Compiler() (string, error) {
	n, err := nvrtc()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%v (%s)", n.Version, n.Path), nil
}

// Blas says which cuBLAS multiplies matrices.
func Blas() (string, error) {
	b, err := blas()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s (%s)", b.Version, b.Path), nil
}

// Collectives says which NCCL is installed.
func Collectives() (string, error) { return nvidia.FindNCCL() }

// Driver says which CUDA the driver supports, and how it is called.
func Driver() (string, error) {
	d, err := driver()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("supports CUDA %v (through %s)", d.Version(), d.Name()), nil
}
