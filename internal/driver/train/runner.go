package train

import (
	"io"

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
