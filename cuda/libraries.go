package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tc/codegen/cu"
	"tc/cuda/internal/nvidia"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/mpi"
)

// Libraries are cuBLAS and NCCL, made ready for a program's kernels. They allocate GPU memory when they start, so they
// must start before the free memory is measured and a plan is chosen. A program has the same kernels at every budget,
// so the choices made here hold for whichever plan is then opened.
type Libraries struct {
	gpu  *GPU
	arch cu.Arch // that the program was planned for

	codes    []cu.Code         // by kernel
	products []*nvidia.Product // by kernel; nil where the code is not a Gemm
	refused  int               // products that cuBLAS has no algorithm for

	multiplier   *nvidia.Multiplier   // nil if no kernel is a product
	communicator *nvidia.Communicator // nil if none is a collective
}

// Start starts the libraries that a program needs. Pass them to Open in Options, and the Device then owns them.
func Start(p *launch.Program, options Options) (*Libraries, error) {
	gpu, err := Find(options.Device)
	if err != nil {
		return nil, err
	}
	l := &Libraries{gpu: gpu, arch: cmp.Or(options.Arch, gpu.Arch)}
	if l.arch > gpu.Arch {
		return nil, fmt.Errorf("the program is compiled for %v, which %v cannot run; use --arch %v",
			l.arch, gpu, gpu.Arch)
	}
	if l.codes, err = generate(p, l.arch); err != nil {
		return nil, err
	}
	err = gpu.enter(func() error {
		err := inOrder(
			func() error { return l.chooseAlgorithms(p) },
			func() error { return l.joinNCCL(p, options.World) },
		)
		if err != nil {
			l.closeBlas()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// chooseAlgorithms asks cuBLAS about each product, and writes a kernel for any that it refuses.
func (l *Libraries) chooseAlgorithms(p *launch.Program) error {
	l.products = make([]*nvidia.Product, len(l.codes))
	if !slices.ContainsFunc(l.codes, func(code cu.Code) bool { return code.Gemm != nil }) {
		return nil
	}
	library, err := blas()
	if err != nil {
		return err
	}
	if l.multiplier, err = library.NewMultiplier(l.arch.BlasWorkspace()); err != nil {
		return fmt.Errorf("cuBLAS does not start: %w", err)
	}
	for i, code := range l.codes {
		if code.Gemm == nil {
			continue
		}
		l.products[i], err = l.multiplier.Prepare(code.Gemm)
		if errors.Is(err, nvidia.ErrNoAlgorithm) {
			l.products[i], l.refused = nil, l.refused+1
			l.codes[i], err = cu.GenerateSource(p.Kernels[i], p.Precision, l.arch)
		}
		if err != nil {
			return fmt.Errorf("cannot load %s: %w", describe(p, firstLaunch(p, i)), err)
		}
	}
	return nil
}

// joinNCCL makes the communicator, if the program has collectives. MPI is used only to broadcast NCCL's id.
func (l *Libraries) joinNCCL(p *launch.Program, world *mpi.World) (err error) {
	if !slices.ContainsFunc(p.Kernels, func(k *kernel.Kernel) bool { return k.Collective() != nil }) {
		return nil
	}
	share := func(id *nvidia.UniqueID) { world.Broadcast(0, mpi.Bytes(id.Words[:])) }
	if l.communicator, err = nvidia.JoinNCCL(world.Rank(), world.Size(), share); err != nil {
		return err
	}
	return l.connect()
}

// connect sums one number over the ranks, since NCCL finishes its setup at the first collective.
// There is no arena yet, so the number lies in pinned memory.
func (l *Libraries) connect() (err error) {
	driver := l.gpu.driver
	number, err := driver.Pin(tensor.F32.Size())
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, driver.Release(number)) }()
	stream, err := driver.NewStream()
	if err != nil {
		return err
	}
	clear(number)
	err = l.communicator.Run(stream, graph.AllReduce, number.OnDevice(), number.OnDevice(), 1, tensor.F32)
	return cmp.Or(err, driver.Finish(stream), driver.Release(stream))
}

func (l *Libraries) closeBlas() {
	if l.multiplier != nil {
		l.multiplier.Close()
		l.multiplier = nil
	}
}

// closeNCCL must be called after the graphs are released. It may wait for the other ranks.
func (l *Libraries) closeNCCL() error {
	communicator := l.communicator
	if communicator == nil {
		return nil
	}
	l.communicator = nil
	return communicator.Close()
}
