package driver

import (
	"tc/codegen/c"
	"tc/compiler"
	"tc/cpu"
	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
	"tc/internal/runtime/mpi"
)

// A backend builds and runs kernels for one value of --target.
type backend interface {
	target() kernel.Target
	// canBuild says why kernels cannot be built here, or returns nil.
	canBuild() error
	// sources gives the kernels' text, by file name.
	sources(*launch.Program) (map[string]string, error)
	// build gives their machine code, for a .tcx.
	build(*launch.Program) (objects []byte, err error)

	// start initialises the libraries that take memory of their own. Call it before free and open.
	start(*launch.Program) error
	// free is the bytes of memory that are available for an arena.
	free() (int, error)
	// open takes the folder of the second space, or "".
	open(plan *build.Plan, objects []byte, offload string) (device.Device, error)
}

// DefaultTarget is where a program runs if no target is named.
func DefaultTarget(say func(format string, args ...any)) (string, error) {
	o := Options{Say: say}
	_, err := chooseBackend(&o)
	return o.Target, err
}

// chooseBackend picks the back end, and fills in the options that follow from it: Target, Arch and Threads.
func chooseBackend(o *Options) (backend, error) {
	if gpu, err := chooseGPU(o); gpu != nil || err != nil {
		return gpu, err
	}
	processor := newCPU(o)
	if o.Target == "" {
		o.Target = "cpu"
		if err := processor.canBuild(); err != nil && !o.PlanOnly {
			o.Target = "interp"
			o.Say("warning: using --target interp, which is slow, since it interprets one operation at a time: %v", err)
		}
	}
	switch o.Target {
	case "cpu":
		return processor, nil
	case "interp":
		return interpreter{processor}, nil
	}
	return nil, badOption("--target is one of cpu, cuda, interp, not %q", o.Target)
}

type cpuBackend struct {
	threads int
	world   *mpi.World
}

// newCPU returns the CPU back end. Unless Threads is set, ranks that share cores divide them equally.
func newCPU(o *Options) cpuBackend {
	if o.World != nil && o.Threads == 0 {
		place := o.World.Place()
		if place.Idle > place.Cores/2 {
			o.Say("warning: the launcher has bound the ranks to %d of this machine's %d cores; "+
				"`mpirun --bind-to none` lets them use all", place.Cores-place.Idle, place.Cores)
		}
		o.Threads = max(1, cpu.DefaultThreads()/place.Sharers)
	}
	return cpuBackend{o.Threads, o.World}
}

func (cpuBackend) target() kernel.Target                   { return c.Target }
func (cpuBackend) build(p *launch.Program) ([]byte, error) { return cpu.Build(p) }
func (cpuBackend) start(*launch.Program) error             { return nil }

func (cpuBackend) canBuild() error {
	_, err := cpu.Compiler()
	return err
}

func (cpuBackend) sources(p *launch.Program) (map[string]string, error) {
	files := map[string]string{}
	for _, file := range cpu.Sources(p) {
		files[file.Name] = file.Text
	}
	return files, nil
}

func (b cpuBackend) free() (int, error) {
	const reserve = 64 << 20 // for data, threads and files, on top of what tc has taken so far
	return max(host.FreeMemory()/b.world.Place().Locals-reserve, 0), nil
}

func (b cpuBackend) open(plan *build.Plan, objects []byte, offload string) (device.Device, error) {
	return cpu.Open(plan.Launch, cpu.Options{Threads: b.threads, Objects: objects, Peers: b.peers(), Offload: offload})
}

// peers returns nil for a single process. A nil *mpi.World would make an interface that is not nil.
func (b cpuBackend) peers() device.Peers {
	if b.world == nil {
		return nil
	}
	return b.world
}

// The interpreter runs the graphs as they were first built. It reports the CPU's plan, but does not follow it.
type interpreter struct{ cpuBackend }

func (interpreter) canBuild() error                       { return nil }
func (interpreter) build(*launch.Program) ([]byte, error) { return nil, nil }

func (b interpreter) open(plan *build.Plan, _ []byte, _ string) (device.Device, error) {
	return interp.OpenGraphs(plan.Program, compiler.Reference(plan.Program, plan.Launch.Precision), b.peers()), nil
}
