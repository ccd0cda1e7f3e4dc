package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/format/data"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

const (
	stateKey     = "tc.state" // in the metadata of the state's file
	stateVersion = 1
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
	case err != nil || s.Version != stateVersion || s.Step < 0:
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

// resume opens the folder's state, and checks it against p. A run that was killed before it saved one starts again.
func (r *Run) resume(p *program.Program) (err error) {
	if !r.folder.has(stateFile) {
		if r.folder.has(weightsFile) {
			return fmt.Errorf("%s has weights but no %s to resume from; to start from them, give --weights %s",
				r.Folder(), stateFile, r.folder.path(weightsFile))
		}
		r.say("%s holds no saved state, so the run starts at the beginning", r.Folder())
		return nil
	}
	if r.saved, err = openState(r.folder.path(stateFile)); err != nil {
		return err
	}
	if differences := r.saved.differences(p); len(differences) > 0 {
		return fmt.Errorf("cannot resume %s, since the program's tensors are not the saved ones:\n  %s",
			r.Folder(), diag.List(differences, "\n  "))
	}
	if seed := r.options.Seed; seed != nil && *seed != r.saved.Seed {
		return fmt.Errorf("cannot resume %s with --seed %d, since it began with --seed %d",
			r.Folder(), *seed, r.saved.Seed)
	}
	r.adoptSaved()
	r.say("resuming %s after step %d", r.Folder(), r.saved.Step)
	if before, now := max(r.saved.Ranks, 1), r.options.World.Size(); before != now && p.Train != nil {
		r.say("the number of ranks was %d and is now %d, and an update takes that many times its batches", before, now)
	}
	for _, c := range p.Consts {
		if before, ok := r.saved.Consts[c.Name]; ok && before != c.Value {
			r.say("warning: const %s was %s, and is now %s", c.Name, before, c.Value)
		}
	}
	return nil
}

// adoptSaved takes the seed and the data's schema from the saved state.
func (r *Run) adoptSaved() {
	r.seed, r.schema = r.saved.Seed, r.saved.Schema
}

// differences describes each way in which p's variables do not match the saved ones.
func (s *state) differences(p *program.Program) (differences []string) {
	known := map[string]bool{}
	for _, v := range persistent(p) {
		v, known[v.Name] = wholeVar(v), true
		switch entry := s.file.Lookup(v.Name); {
		case entry == nil:
			differences = append(differences, fmt.Sprintf("%s is new", v.Name))
		case !slices.Equal(entry.Shape, v.Shape):
			differences = append(differences, fmt.Sprintf("%s was %v, and is now %v", v.Name, entry.Shape, v.Shape))
		case entry.DType != safetensors.Stored(v.DType):
			differences = append(differences,
				fmt.Sprintf("%s was %s, and is now %s", v.Name, entry.DType, safetensors.Stored(v.DType)))
		}
	}
	for _, entry := range s.file.Entries {
		// A run that only evaluates has no optimizer state, so the file may have more than it needs.
		if !known[entry.Name] && !isOfAnotherRank(entry.Name) && p.Train != nil {
			differences = append(differences, fmt.Sprintf("%s is gone", entry.Name))
		}
	}
	return differences
}

func persistent(p *program.Program) []*graph.Var {
	return p.VarsOf(graph.Parameter, graph.State, graph.OptimizerState)
}

// initVariables gives the variables their saved values, or else their initial ones.
func (r runner) initVariables() error {
	if err := r.writeRank(); err != nil {
		return err
	}
	if r.saved != nil {
		return r.restore()
	}
	if err := r.session.Initialise(r.weights); err != nil {
		return err
	}
	return r.agreeOnWeights()
}

// save replaces the state, unless the last update has made a parameter NaN or infinite. The logs are synced
// first, so that a state never counts rows that a power cut could lose.
func (t *trainer) save() error {
	if t.program.Train == nil || t.saved != nil && t.saved.Step == t.step {
		return nil
	}
	if !t.isLeader() {
		t.saved = &state{Step: t.step, Ranks: t.options.World.Size(), Skew: t.skew()}
		return t.withAllRanks(nil, nil)
	}
	if err := t.journal.sync(); err != nil {
		return err
	}
	s := state{
		Version: stateVersion, Step: t.step, Seed: t.seed, Steps: t.options.Steps,
		Consts: map[string]string{}, Schema: t.schema, Logs: t.journal.marked,
		Ranks: t.options.World.Size(), Skew: t.skew(),
	}
	for _, c := range t.program.Consts {
		s.Consts[c.Name] = c.Value
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	var nonFinite *graph.Var
	check := func(v *graph.Var, piece []byte) error {
		if v.Kind == graph.Parameter && v.Use == graph.Trained && !allFinite(tensor.As[float32](piece)) {
			nonFinite = v
			return errors.New("not finite")
		}
		return nil
	}
	own := t.program.OwnVars()
	err = t.withAllRanks(func(v *graph.Var) bool { return own[v] }, func(all runner) error {
		return all.store(stateFile, persistent(all.program), map[string]string{stateKey: string(text)}, check)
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
