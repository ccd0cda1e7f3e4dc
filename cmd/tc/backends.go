package main

import (
	"slices"
	"strings"

	"tc/codegen/c"
	"tc/cpu"
	"tc/internal/base/host"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
	"tc/internal/runtime/mpi"
)

// deviceFlags are the back ends' own flags of `tc run`.
type deviceFlags struct {
	Threads int `placeholder:"N" help:"Threads on the CPU: one for each core by default, shared among the ranks. No result depends on it."`

	world *mpi.World // nil for a process by itself
}

// A backend is a value of --target.
type backend struct {
	name   string
	target kernel.Target
	arch   string // of the GPU that it plans for, if it does

	builder func() error // says why kernels cannot be built here, or nil
	device  func() error // says why they cannot be run here; nil where they always can

	sources func(*launch.Program) (map[string]string, error)  // by file name
	build   func(*launch.Program) (objects []byte, err error) // for a .tcx
	start   func(*launch.Program, deviceFlags) error          // libraries that take memory of their own; may be nil
	free    func(deviceFlags) (int, error)                    // the bytes that an arena may take
	open    func(p *graph.Program, launches *launch.Program, objects []byte, f deviceFlags) (device.Device, error)
}

// backends are in the order in which a default is looked for, after a GPU.
var backends = []*backend{
	{
		name: "cpu", target: c.Target, sources: cSources, free: freeOnHost,
		builder: func() error { _, err := cpu.Compiler(); return err },
		build:   cpu.Build,
		open: func(_ *graph.Program, p *launch.Program, objects []byte, f deviceFlags) (device.Device, error) {
			return cpu.Open(p, cpu.Options{Threads: f.Threads, Objects: objects, Peers: f.peers()})
		},
	},
	{
		// The interpreter runs the graph as it was first built, and reports the CPU's plan.
		name: "interp", target: c.Target, sources: cSources, free: freeOnHost,
		builder: func() error { return nil },
		build:   func(*launch.Program) ([]byte, error) { return nil, nil },
		open: func(p *graph.Program, _ *launch.Program, _ []byte, f deviceFlags) (device.Device, error) {
			return interp.OpenAmong(p, f.peers()), nil
		},
	},
}

// usable says why programs cannot be built and run with a back end here, or nil.
func (b *backend) usable() error {
	if b.device != nil {
		if err := b.device(); err != nil {
			return err
		}
	}
	return b.builder()
}

// chooseBackend returns the back end of a name, or for "" the first that is usable.
func chooseBackend(name string, gpu gpuFlags, usable func(*backend) error) (*backend, error) {
	if b, err := gpu.choose(name); b != nil || err != nil {
		return b, err
	}
	names := []string{"cuda"}
	var obstacle error // of the back end before
	for _, b := range backends {
		switch name {
		case "":
			err := usable(b)
			if err == nil && b.name == "interp" {
				say("warning: using --target interp, which is slow, since it interprets one operation at a time: %v", obstacle)
			}
			if obstacle = err; err == nil {
				return b, nil
			}
		case b.name:
			return b, nil
		}
		names = append(names, b.name)
	}
	slices.Sort(names)
	return nil, usagef("--target is one of %s, not %q", strings.Join(names, ", "), name)
}

func freeOnHost(f deviceFlags) (int, error) {
	const process = 64 << 20 // for data, threads and files, on top of what tc has taken so far
	return max(host.FreeMemory()/f.world.Place().Locals-process, 0), nil
}

func cSources(p *launch.Program) (map[string]string, error) {
	files := map[string]string{}
	for _, file := range cpu.Sources(p) {
		files[file.Name] = file.Text
	}
	return files, nil
}
