package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tc/internal/format/data"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

const (
	stateKey     = "tc.state" // in the metadata of the state's file
	checksumsKey = "tc.checksums"
	stateVersion = 3 // version 2 leaves no variable out, and version 1 has no checksums, precision or fingerprints
)

// A state is what a run needs, beside its variables, to go on after a step and before that step's
// evaluations. The step and the seed fix the place in the data and every random draw.
type state struct {
	Version int               `json:"version"`
	Step    int               `json:"step"`
	Seed    uint64            `json:"seed"`
	Steps   *int              `json:"steps,omitempty"` // as given by --steps
	Consts  map[string]string `json:"consts"`
	Schema  data.Schema       `json:"schema"`
	Logs    map[string]int64  `json:"logs"` // the length of each log
	Ranks   int               `json:"ranks,omitempty"`
	Skew    int               `json:"skew,omitempty"` // batches read so far, minus Step * accumulate * Ranks

	Standing standing `json:"standing,omitzero"`

	Save   string            `json:"save,omitempty"`
	Remade map[string]remade `json:"remade,omitempty"` // the variables that the file leaves out

	Precision    string            `json:"precision,omitempty"`
	Fingerprints map[string]uint32 `json:"fingerprints,omitempty"` // see Run.fingerprints

	// HasWeights says that the folder has weights too. It is found on resuming, and never saved.
	HasWeights bool `json:"has_weights,omitempty"`

	file *safetensors.File
}

func openState(path string) (*state, error) {
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, err
	}
	s := &state{file: file}
	err = json.Unmarshal([]byte(file.Metadata[stateKey]), s)
	switch {
	case s.Version > stateVersion:
		err = fmt.Errorf("%s is in version %d of its format, and this tc reads version %d",
			path, s.Version, stateVersion)
	case err != nil || s.Version < 1 || s.Step < 0:
		err = fmt.Errorf("%s is damaged, or is not a state that tc saved", path)
	default:
		return s, nil
	}
	return nil, errors.Join(err, file.Close())
}

func (s *state) close() error {
	if s == nil || s.file == nil {
		return nil
	}
	return s.file.Close()
}

func persistent(p *program.Program) []*graph.Var {
	return p.VarsOf(graph.Parameter, graph.State, graph.OptimizerState)
}

// initVariables gives the variables their saved values, or else their initial ones.
func (r runner) initVariables() error {
	if r.saved == nil {
		if err := r.initialise(); err != nil {
			return err
		}
		return r.warnOfAnotherBase()
	}
	if err := r.remake(); err != nil {
		return err
	}
	if err := r.restore(); err != nil {
		return err
	}
	return r.restoreEvaluated()
}

func (r runner) initialise() error {
	if err := r.session.Initialise(r.weights); err != nil {
		return err
	}
	return r.agreeOnWeights()
}

// save replaces the state, unless the last update has made a parameter NaN or infinite. The logs are synced
// first, so that a state never counts rows that a power cut could lose.
func (t *trainer) save() error {
	isSaved := t.saved != nil && t.saved.Step == t.step &&
		(t.looksOnly || cmp.Or(t.saved.Save, SaveAll) == t.options.Save)
	if t.program.Train == nil || isSaved {
		return nil
	}
	if !t.isLeader() {
		t.saved = &state{Step: t.step, Ranks: t.options.World.Size(), Skew: t.skew(), Remade: t.frozen.remade,
			Save: t.options.Save}
		return t.withAllRanks(nil, nil)
	}
	if err := t.journal.sync(); err != nil {
		return err
	}
	leftOut, err := t.describeRemade()
	if err != nil {
		return err
	}
	s := state{
		Version: stateVersion, Step: t.step, Seed: t.seed, Steps: t.options.Steps,
		Consts: map[string]string{}, Schema: t.schema, Logs: t.journal.marked,
		Ranks: t.options.World.Size(), Skew: t.skew(), Precision: t.precision, Fingerprints: t.fingerprints,
		Standing: t.contest.at(t.step), Save: t.options.Save, Remade: leftOut,
	}
	for _, c := range t.program.Consts {
		s.Consts[c.Name] = c.Value
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	var nonFinite *graph.Var
	own := t.program.OwnVars()
	err = t.withAllRanks(func(v *graph.Var) bool { return own[v] }, func(all runner) error {
		// The checksums go in the header, so they take a pass of their own.
		sums, vars := checksums{stateKey: extend(0, text)}, persistent(all.program)
		vars = slices.DeleteFunc(vars, func(v *graph.Var) bool { return leftOut[v.Name].Type != "" })
		err := all.stream(vars, func(v *graph.Var, piece []byte) error {
			if v.Kind == graph.Parameter && v.Use == graph.Trained && !allFinite(v.DType, piece) {
				nonFinite = v
				return errors.New("not finite")
			}
			sums[v.Name] = extend(sums[v.Name], piece)
			return nil
		})
		if err != nil {
			return err
		}
		return all.store(stateFile, vars, map[string]string{stateKey: string(text), checksumsKey: sums.String()})
	})
	if nonFinite != nil {
		return t.diverged(&Diverged{step: t.step - 1, variable: nonFinite})
	}
	if err != nil {
		return err
	}
	if err := t.saved.close(); err != nil {
		return err
	}
	t.saved, err = openState(t.folder.path(stateFile))
	return err
}

// describeSaved tells the user of a failed run what state there is to resume from.
func (r *Run) describeSaved() string {
	if r.saved == nil {
		return "no state had been saved yet"
	}
	return fmt.Sprintf("the state saved after step %d is kept in %s", r.saved.Step, r.Folder())
}
