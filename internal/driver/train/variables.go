package train

import (
	"io"
	"slices"

	"tc/internal/base/host"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/runtime/device"
)

// A machine is a run's program on a device.
type machine struct {
	*Run
	program *graph.Program
	device  device.Device
}

func variables(p *graph.Program, kinds ...graph.VarKind) []*graph.Var {
	return slices.DeleteFunc(slices.Clone(p.Vars), func(v *graph.Var) bool { return !slices.Contains(kinds, v.Kind) })
}

// initialise gives every variable the value that it has before the first step.
func (m machine) initialise() error {
	if err := m.fill(func(name string) *safetensors.Entry { return m.weights.loaded[name] }); err != nil {
		return err
	}
	if err := m.runOnce(m.program.Init); err != nil {
		return err
	}
	if err := m.fill(func(name string) *safetensors.Entry { return m.weights.given[name] }); err != nil {
		return err
	}
	return m.runOnce(m.program.InitOptimizers)
}

func (m machine) runOnce(g *graph.Graph) error {
	if g == nil {
		return nil
	}
	if err := m.device.Submit(g, graph.Count{Seed: m.seed}, nil); err != nil {
		return err
	}
	results, err := m.device.Collect()
	if err != nil {
		return err
	}
	return checkIndexes(batch{graph: g}, results, nil)
}

// fill streams into each variable the tensor that lookup has for it, if any.
func (m machine) fill(lookup func(name string) *safetensors.Entry) error {
	for _, v := range m.program.Vars {
		if entry := lookup(v.Name); entry != nil {
			if err := entry.CopyTo(&variableWriter{device: m.device, v: v}, v.DType); err != nil {
				return err
			}
		}
	}
	return nil
}

type variableWriter struct {
	device device.Device
	v      *graph.Var
	offset int
}

func (w *variableWriter) Write(data []byte) (int, error) {
	if err := w.device.Write(w.v, w.offset, data); err != nil {
		return 0, err
	}
	w.offset += len(data)
	return len(data), nil
}

// store replaces a file of the folder with the variables. If there is a check, it may refuse a piece.
func (m machine) store(name string, vars []*graph.Var, metadata map[string]string, check func(*graph.Var, []byte) error) error {
	largest := 0
	for _, v := range vars {
		largest = max(largest, v.Bytes())
	}
	buffer := make([]byte, min(largest, 1<<20))
	items := make([]safetensors.Item, len(vars))
	for i, v := range vars {
		items[i] = safetensors.Item{Name: v.Name, Type: v.Type, Data: func(w io.Writer) error {
			for offset := 0; offset < v.Bytes(); offset += len(buffer) {
				piece := buffer[:min(len(buffer), v.Bytes()-offset)]
				if err := m.device.Read(v, offset, piece); err != nil {
					return err
				}
				if check != nil {
					if err := check(v, piece); err != nil {
						return err
					}
				}
				if _, err := w.Write(piece); err != nil {
					return err
				}
			}
			return nil
		}}
	}
	return host.Replace(m.folder.path(name), func(w io.Writer) error { return safetensors.Write(w, items, metadata) })
}

func (m machine) saveWeights() error {
	if !m.leads() {
		return nil
	}
	// transformers reads only files that name the framework whose layouts they have.
	return m.store(weightsFile, variables(m.program, graph.Parameter, graph.State), map[string]string{"format": "pt"}, nil)
}
