package train

import (
	"io"

	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// A machine is a run's program on a device.
type machine struct {
	*Run
	program   *program.Program
	session   *driver.Session
	variables driver.Variables // the session's, or those of all ranks
}

func (r *Run) on(s *driver.Session) machine {
	s.Seed = r.seed
	return machine{r, s.Plan.Program, s, s}
}

// store replaces a file of the folder with the variables. If there is a check, it may refuse a piece.
func (m machine) store(name string, vars []*graph.Var, metadata map[string]string, check func(*graph.Var, []byte) error) error {
	buffer := make([]byte, driver.PieceBytes)
	items := make([]safetensors.Item, len(vars))
	for i, v := range vars {
		items[i] = safetensors.Item{Name: v.Name, Type: v.Type, Data: func(w io.Writer) error {
			return driver.Stream(m.variables, v, buffer, func(piece []byte) error {
				if check != nil {
					if err := check(v, piece); err != nil {
						return err
					}
				}
				_, err := w.Write(piece)
				return err
			})
		}}
	}
	return host.Replace(m.folder.path(name), func(w io.Writer) error { return safetensors.Write(w, items, metadata) })
}

func (m machine) saveWeights() error {
	if !m.leads() {
		return nil
	}
	// transformers reads only files that name the framework whose layouts they have.
	return m.store(weightsFile, m.program.VarsOf(graph.Parameter, graph.State), map[string]string{"format": "pt"}, nil)
}
