package train

import (
	"io"
	"slices"

	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// A runner is a run together with a session that its program is loaded in.
type runner struct {
	*Run
	program   *program.Program
	session   *driver.Session
	variables driver.Variables // the session's, or those of all ranks
}

func (r *Run) runnerFor(s *driver.Session) runner {
	s.Seed = r.seed
	return runner{r, s.Plan.Program, s, s}
}

// stream gives each piece of each variable in turn to use.
func (r runner) stream(vars []*graph.Var, use func(v *graph.Var, piece []byte) error) error {
	buffer := make([]byte, driver.PieceBytes)
	for _, v := range vars {
		if err := driver.Stream(r.variables, v, buffer, func(piece []byte) error { return use(v, piece) }); err != nil {
			return err
		}
	}
	return nil
}

// store streams variables, and any other items, into a file of the folder, which it replaces.
func (r runner) store(name string, vars []*graph.Var, metadata map[string]string, items ...safetensors.Item) error {
	buffer := make([]byte, driver.PieceBytes)
	for _, v := range vars {
		items = append(items, safetensors.Item{Name: v.Name, Type: v.Type, Data: func(w io.Writer) error {
			return driver.Stream(r.variables, v, buffer, func(piece []byte) error {
				_, err := w.Write(piece)
				return err
			})
		}})
	}
	return host.Replace(r.folder.path(name), func(w io.Writer) error { return safetensors.Write(w, items, metadata) })
}

func (r runner) saveWeights() error { return r.storeWeights(weightsFile, map[string]string{}) }

func (r runner) storeWeights(name string, metadata map[string]string) error {
	if !r.writesFolder() {
		return nil
	}
	// The transformers library reads only files whose metadata names a framework.
	metadata["format"] = "pt"
	isLeftOut := func(v *graph.Var) bool { return r.options.Save == SaveTrained && !r.frozen.changed[v.Name] }
	// The file of --weights may be the one that is replaced, so what a block alone does not hold is copied from it.
	var copied []safetensors.Item
	for _, v := range slices.DeleteFunc(slices.Clone(r.frozen.unheld), isLeftOut) {
		data := func(w io.Writer) error { return r.weights.Given(v).CopyTo(w, v.DType) }
		copied = append(copied, safetensors.Item{Name: v.Name, Type: v.Type, Data: data})
	}
	vars := slices.DeleteFunc(r.program.VarsOf(graph.Parameter, graph.State), isLeftOut)
	return r.store(name, vars, metadata, copied...)
}
