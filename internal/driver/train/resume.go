package train

// This file decides whether a run may go on from its folder, and warns of what has changed since.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// resume opens the folder's state, and checks it against p, a part of whole. A run that was killed before it
// saved one starts again.
func (r *Run) resume(whole, p *program.Program) (err error) {
	if !r.folder.has(stateFile) {
		return r.startAgain(p)
	}
	if r.saved, err = openState(r.folder.path(stateFile)); err != nil {
		return err
	}
	if err := r.saved.check(); err != nil {
		return fmt.Errorf("cannot resume %s, since %s is damaged: %w\n  restore it from a copy%s",
			r.Folder(), stateFile, err, r.suggestWeights(", or "))
	}
	r.saved.Precision = cmp.Or(r.saved.Precision, r.folder.recordedPrecision())
	r.saved.HasWeights = r.folder.has(weightsFile)
	if differences := r.saved.differences(whole, p); len(differences) > 0 {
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

// startAgain checks a folder without a state, whose files are about to be removed.
func (r *Run) startAgain(p *program.Program) error {
	if r.folder.has(weightsFile) {
		return fmt.Errorf("%s has weights but no %s to resume from%s", r.Folder(), stateFile, r.suggestWeights("; "))
	}
	if p.Train == nil && r.options.Only != "" && r.folder.has(metricsFile) {
		return fmt.Errorf("the run in %s has saved no state yet, so there is nothing to evaluate", r.Folder())
	}
	for name, start := range fileStarts {
		if !host.MayReplace(r.folder.path(name), start) {
			return fmt.Errorf("tc did not write %s, so it was left alone; give another --out", r.folder.path(name))
		}
	}
	r.say("%s holds no saved state, so the run starts at the beginning", r.Folder())
	return nil
}

// fileStarts tells a run's files from other programs' files of the same common names.
var fileStarts = map[string]string{
	metricsFile: `\{"block": `, classesFile: `\{\s*"version": `, SummaryFile: `\{\s*"format": `,
	TraceFile: `\{"displayTimeUnit": `,
}

func (r *Run) suggestWeights(separator string) string {
	if !r.folder.has(weightsFile) {
		return ""
	}
	return separator + "to start a new run from its weights, give --weights " + r.folder.path(weightsFile)
}

// recordedPrecision is the one in run.json, for a state of version 1. It is "" if that cannot be read.
func (f *folder) recordedPrecision() string {
	var summary struct{ Flags struct{ Precision string } }
	if text, err := os.ReadFile(f.path(SummaryFile)); err == nil {
		_ = json.Unmarshal(text, &summary)
	}
	return summary.Flags.Precision
}

// takeFingerprints records the program's sources and its data, and warns of those that differ from the saved ones.
func (r *Run) takeFingerprints(p *program.Program) error {
	r.fingerprints = map[string]uint32{}
	for i, file := range p.Files {
		name := "the program"
		if i > 0 {
			name = "the module " + filepath.Base(file.Name)
		}
		r.fingerprints[name] = extend(r.fingerprints[name], []byte(file.Text))
	}
	for _, file := range p.Documents {
		name := "the file " + filepath.Base(file.Name)
		r.fingerprints[name] = extend(r.fingerprints[name], []byte(file.Text))
	}
	for block, source := range r.sources {
		sum, err := source.Fingerprint()
		if err != nil {
			return err
		}
		r.fingerprints["the data of "+block] = sum
	}
	if r.saved == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.saved.Fingerprints)) {
		before := r.saved.Fingerprints[name]
		if now, ok := r.fingerprints[name]; !ok {
			r.fingerprints[name] = before // of a block that --only leaves out
		} else if now != before {
			r.say("warning: %s has changed since the state was saved", name)
		}
	}
	return nil
}

// Precision chooses among the one that is asked for, that of the run which is resumed, and a default.
func (r *Run) Precision(asked, otherwise string) string {
	var before string
	if r.saved != nil {
		before = r.saved.Precision
	}
	r.precision = cmp.Or(asked, before, otherwise)
	if before != "" && before != r.precision {
		r.say("warning: the precision was %s, and is now %s", before, r.precision)
	}
	return r.precision
}

// restoreEvaluated gives an evaluation alone what the run's other eval blocks have set. A state is taken before
// its step's evaluations, so those values are only in the weights.
func (r runner) restoreEvaluated() error {
	if r.program.Train != nil || !r.saved.HasWeights || len(r.setByOthers) == 0 {
		return nil
	}
	return r.withAllRanks(func(*graph.Var) bool { return false }, func(all runner) error {
		file, err := safetensors.Open(r.folder.path(weightsFile))
		if err != nil {
			return err
		}
		defer file.Close()
		for _, v := range all.program.VarsOf(graph.Parameter) {
			if v.Use == graph.Trained && !sameBytes(file.Lookup(v.Name), r.saved.file.Lookup(v.Name)) {
				r.say("%s is not of step %d, so what other eval blocks set is as it was before that step's evaluations",
					weightsFile, r.saved.Step)
				return nil
			}
		}
		return driver.Fill(all.variables, all.program.Vars, func(name string) *safetensors.Entry {
			entry, saved := file.Lookup(name), r.saved.file.Lookup(name)
			if !r.setByOthers[name] || entry == nil || !slices.Equal(entry.Shape, saved.Shape) {
				return nil
			}
			return entry
		})
	})
}

// setByOtherEvals names the variables that some eval block changes, and the given one does not.
func setByOtherEvals(p *program.Program, only string) map[string]bool {
	byOthers, byIt := map[string]bool{}, map[string]bool{}
	for _, block := range p.Evals {
		for _, n := range block.Main().Assigns {
			if block.Name == only {
				byIt[graph.VarOf(n).Name] = true
			} else {
				byOthers[graph.VarOf(n).Name] = true
			}
		}
	}
	maps.DeleteFunc(byOthers, func(name string, _ bool) bool { return byIt[name] })
	return byOthers
}

// adoptSaved takes the seed, the data's schema and what to save from the saved state.
func (r *Run) adoptSaved() {
	r.seed, r.schema, r.options.Save = r.saved.Seed, r.saved.Schema, cmp.Or(r.options.Save, r.saved.Save)
}

// differences describes each way in which p's variables do not match the saved ones.
func (s *state) differences(whole, p *program.Program) (differences []string) {
	known := map[string]bool{}
	for _, v := range whole.Vars {
		known[v.Name] = true
	}
	for _, v := range persistent(p) {
		v = wholeVar(v)
		switch entry := s.file.Lookup(v.Name); {
		case entry == nil && s.Remade[v.Name].Type == v.String():
		case entry == nil && s.Remade[v.Name].Type != "":
			differences = append(differences,
				fmt.Sprintf("%s was %s, and is now %v", v.Name, s.Remade[v.Name].Type, v.Type))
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
