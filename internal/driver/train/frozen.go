package train

// This file keeps frozen parameters out of the state. A resume makes them again, from the program's files and its seed,
// and checks that they are the same.

import (
	"fmt"
	"maps"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/mpi"
)

// A remade is what the state has of a variable that it leaves out: a frozen parameter, or one that --only did not hold.
type remade struct {
	Type     string  `json:"type"`
	Checksum *uint32 `json:"checksum,omitempty"` // nil if no run has held it yet
}

// frozen is what a run knows of the variables that no block changes, by name.
type frozen struct {
	Given map[string]bool // --weights or the state has it, so it cannot be made again
	Apart map[string]bool // it is a copy, but one of those files has made it differ from its original

	changed      map[string]bool
	onlyInFolder map[string]bool // its value came from a file that the run replaces
	remade       map[string]remade
	sums         checksums    // of those that have been read
	unheld       []*graph.Var // of no use to the block of --only
	failure      error        // why the files of `load` cannot be opened for a resume
}

// openWeights opens the files that the run's variables come from, and decides which of them a state will leave out.
func (r *Run) openWeights(whole *program.Program) (err error) {
	if r.saved == nil {
		if r.weights, err = driver.OpenGiven(whole, r.options.Weights); err != nil {
			return err
		}
	}
	if r.isLeader() {
		r.frozen = r.findGiven(whole)
	}
	if r.options.World != nil {
		r.frozen = mpi.Exchange(r.options.World, r.frozen)[0]
	}
	p := r.Select(whole)
	r.frozen.sortOut(whole, p)
	if r.saved == nil {
		if r.isLeader() && r.replacesGiven() {
			r.frozen.onlyInFolder = r.frozen.Given
		}
		if err = r.weights.OpenLoads(p); err == nil {
			r.warnOfUntrained(p)
		}
		return err
	}
	if len(r.saved.remadeOf(p)) == 0 {
		return nil
	}
	r.weights, r.frozen.failure = driver.OpenWeights(p, "")
	if r.saved.HasWeights && r.options.World == nil {
		return nil // the folder's weights may have them
	}
	return r.cannotRemake(r.frozen.failure)
}

// sortOut fills in the rest, for a run of p.
func (f *frozen) sortOut(whole, p *program.Program) {
	changed, held := whole.Changed(), p.VarNumbers()
	f.changed, f.onlyInFolder = map[string]bool{}, map[string]bool{}
	f.remade, f.sums = map[string]remade{}, checksums{}
	for _, v := range whole.Vars {
		_, isHeld := held[v]
		f.changed[v.Name] = changed[v]
		if !isHeld && (v.Kind == graph.Parameter || v.Kind == graph.State) {
			f.unheld = append(f.unheld, v)
		}
		if !f.Given[v.Name] && (!isHeld || v.Kind == graph.Parameter && !changed[v]) {
			f.remade[v.Name] = remade{Type: v.String()}
		}
	}
}

// findGiven looks at the tensors of the state, or else those of --weights.
func (r *Run) findGiven(p *program.Program) frozen {
	entryOf := r.weights.Given
	if r.saved != nil {
		entryOf = func(v *graph.Var) *safetensors.Entry { return r.saved.file.Lookup(v.Name) }
	}
	f := frozen{Given: map[string]bool{}, Apart: map[string]bool{}}
	for _, v := range p.Vars {
		f.Given[v.Name] = entryOf(v) != nil
	}
	for v, holder := range p.Shares {
		f.Apart[v.Name] = (f.Given[v.Name] || f.Given[holder.Name]) && !sameBytes(entryOf(v), entryOf(holder))
	}
	return f
}

// remadeOf lists the variables of p that the state has left out.
func (s *state) remadeOf(p *program.Program) []*graph.Var {
	return slices.DeleteFunc(slices.Clone(p.Vars), func(v *graph.Var) bool { return s.Remade[v.Name].Type == "" })
}

// describeRemade returns what a state should have of the parameters that it leaves out.
func (r runner) describeRemade() (map[string]remade, error) {
	known := r.frozen.remade
	for name, now := range known {
		if r.saved != nil && now.Checksum == nil {
			known[name] = remade{now.Type, r.saved.Remade[name].Checksum}
		}
	}
	described, err := r.describeFrozen(slices.DeleteFunc(slices.Clone(r.program.Vars), func(v *graph.Var) bool {
		return known[v.Name].Type == "" || known[v.Name].Checksum != nil
	}))
	maps.Copy(known, described)
	return maps.Clone(known), err
}

// describeFrozen gives the types and the checksums of variables that never change. It reads each only once.
func (r runner) describeFrozen(vars []*graph.Var) (map[string]remade, error) {
	sums, err := r.checksumsOf(slices.DeleteFunc(slices.Clone(vars), func(v *graph.Var) bool {
		_, known := r.frozen.sums[v.Name]
		return known
	}))
	if err != nil {
		return nil, err
	}
	maps.Copy(r.frozen.sums, sums)
	described := map[string]remade{}
	for _, v := range vars {
		described[v.Name] = remade{v.String(), new(r.frozen.sums[v.Name])}
	}
	return described, nil
}

func (r runner) checksumsOf(vars []*graph.Var) (checksums, error) {
	sums := checksums{}
	return sums, r.stream(vars, func(v *graph.Var, piece []byte) error {
		sums[v.Name] = extend(sums[v.Name], piece)
		return nil
	})
}

// remake gives their values to the variables that the state has left out. It overwrites the others.
func (r runner) remake() error {
	if len(r.saved.remadeOf(r.program)) == 0 {
		return nil
	}
	if r.frozen.failure == nil {
		if err := r.initialise(); err != nil {
			return err
		}
	}
	return r.withAllRanks(func(*graph.Var) bool { return false }, func(all runner) error {
		wrong, err := all.notAsSaved(r.saved.remadeOf(all.program))
		if len(wrong) > 0 && err == nil {
			wrong, err = all.takeFromFolder(wrong)
		}
		switch {
		case err != nil || len(wrong) == 0:
			return err
		case r.frozen.failure != nil:
			return r.cannotRemake(r.frozen.failure)
		}
		return r.errChanged(wrong)
	})
}

// notAsSaved lists those of some remade variables that are not known to be right.
func (r runner) notAsSaved(vars []*graph.Var) ([]*graph.Var, error) {
	sums, err := r.checksumsOf(vars)
	return slices.DeleteFunc(vars, func(v *graph.Var) bool {
		want := r.saved.Remade[v.Name].Checksum
		return want == nil && r.frozen.failure == nil || want != nil && *want == sums[v.Name]
	}), err
}

// takeFromFolder fills variables from the run's weights, if it has any, and returns those that are still wrong.
func (r runner) takeFromFolder(vars []*graph.Var) ([]*graph.Var, error) {
	if !r.folder.has(weightsFile) {
		return vars, nil
	}
	file, err := safetensors.Open(r.folder.path(weightsFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, v := range vars {
		if entry := file.Lookup(v.Name); entry != nil && slices.Equal(entry.Shape, v.Shape) {
			r.frozen.onlyInFolder[v.Name] = true
			if err := driver.Fill(r.variables, []*graph.Var{v}, file.Lookup); err != nil {
				return nil, err
			}
		}
	}
	return r.notAsSaved(vars)
}

func (r *Run) cannotRemake(failure error) error {
	if failure == nil {
		return nil
	}
	r.say("the state in %s leaves out the frozen weights, so a resume needs the files that they came from", r.Folder())
	return failure
}

func (r runner) errChanged(wrong []*graph.Var) error {
	var names []string
	for _, v := range wrong {
		names = append(names, v.Name)
	}
	cause := "their initial values are not the same in this program, on this back end or in this version of tc"
	for _, load := range r.program.Loads {
		if load.Names[r.program.Holder(wrong[0])] != "" {
			cause = load.Path + " has changed"
		}
	}
	return fmt.Errorf("cannot resume %s, since frozen weights differ from those that it was trained with: %s\n  %s",
		r.Folder(), diag.List(names, ", "), cause)
}
