// Package export turns a run that started from a published model into a folder that Hugging Face's libraries load.
package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// BaseFile is the name under which a run keeps its Base.
const BaseFile = "base-model.json"

const baseVersion = 1

// A Base says how a run's tensors relate to the model that it loaded. The run records it, so that an export
// depends on nothing that a later edit of the program could change.
type Base struct {
	Version   int                  `json:"version"`
	Path      string               `json:"path"` // as `load` had it, but absolute
	Renames   [][2]string          `json:"renames,omitempty"`
	Data      program.SourceFormat `json:"data,omitempty"` // that it was trained on
	KeepsBest bool                 `json:"keeps_best,omitempty"`
	Tensors   []member             `json:"tensors"`
	Adapters  []adapter            `json:"adapters,omitempty"`
	Outside   []string             `json:"outside,omitempty"` // trained parameters that are no part of the model
}

// A member is one tensor of the model.
type member struct {
	Saved string `json:"saved"` // its name in the run's weights
	Name  string `json:"name"`  // and in the model
	Fresh bool   `json:"fresh,omitempty"`
	// Replaced says that its first value was not the base's, so the base cannot stand in for it.
	Replaced bool   `json:"replaced,omitempty"`
	Frozen   bool   `json:"frozen,omitempty"` // no block changes it; earlier versions of tc did not record this
	Stored   string `json:"stored,omitempty"` // the format, if `store` has rounded it
}

// format is the type that the run kept the tensor in, if it is of floats.
func (m member) format() tensor.DType {
	if i := slices.IndexFunc(tensor.Formats, func(t tensor.DType) bool { return t.String() == m.Stored }); i >= 0 {
		return tensor.Formats[i]
	}
	return tensor.F32
}

// An adapter is a layer with LoRA. Its tensors are given by their names in the model.
type adapter struct {
	Weight     string  `json:"weight"`
	A          string  `json:"a"`
	B          string  `json:"b"`
	Alpha      float64 `json:"alpha"`
	Dropout    float64 `json:"dropout,omitempty"`
	Transposed bool    `json:"transposed,omitempty"` // the weight is [in, out]
}

// BaseOf describes the loaded model that has the most of what a program trains. It is nil if there is no `load`.
// given selects the variables whose first values came from --weights.
func BaseOf(p *program.Program, given func(*graph.Var) bool) *Base {
	loads := slices.DeleteFunc(slices.Clone(p.Loads), func(l *program.Load) bool { return l.IsExport })
	if len(loads) == 0 {
		return nil
	}
	trained := slices.DeleteFunc(p.VarsOf(graph.Parameter), func(v *graph.Var) bool { return v.Use != graph.Trained })
	outside := func(l *program.Load) (names []string) {
		for _, v := range trained {
			if l.Members[v] == "" {
				names = append(names, v.Name)
			}
		}
		return names
	}
	load := slices.MinFunc(loads, func(a, b *program.Load) int { return len(outside(a)) - len(outside(b)) })
	b := &Base{Version: baseVersion, Path: load.Path, KeepsBest: p.Keeper() != nil, Outside: outside(load)}
	if path, err := filepath.Abs(load.Path); err == nil {
		b.Path = path
	}
	if p.Train != nil && p.Train.Source != nil {
		b.Data = p.Train.Source.Format
	}
	for _, r := range load.Renames {
		b.Renames = append(b.Renames, [2]string{r.Pattern.String(), r.To})
	}
	set, changed := map[*graph.Var]bool{}, p.Changed()
	for _, n := range p.Init.Assigns {
		set[graph.VarOf(n)] = true
	}
	for _, v := range p.Vars {
		m := member{
			Saved: v.Name, Name: load.Members[v], Fresh: load.Names[v] == "", Replaced: set[v] || given(v),
			Frozen: !changed[v],
		}
		if v.DType != v.DType.Computed() {
			m.Stored = v.DType.String()
		}
		if m.Name != "" {
			b.Tensors = append(b.Tensors, m)
		}
	}
	for _, a := range load.Adapters {
		b.Adapters = append(b.Adapters,
			adapter{load.Members[a.Weight], load.Members[a.A], load.Members[a.B], a.Alpha, a.Dropout, a.Transposed})
	}
	return b
}

// ReadBase reads what the run in a folder has recorded.
func ReadBase(run string) (*Base, error) {
	b, path := &Base{}, filepath.Join(run, BaseFile)
	switch err := readJSON(path, b); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s has no %s, so it is not the folder of a run whose program calls `load`\n"+
			"  for a run of an earlier tc, make one with `tc run --steps 0 --weights %s`, and the same --set",
			run, BaseFile, filepath.Join(run, "weights.safetensors"))
	case err != nil:
		return nil, err
	case b.Version != baseVersion:
		return nil, fmt.Errorf("%s is in version %d of its format, and this tc reads version %d",
			path, b.Version, baseVersion)
	}
	return b, nil
}

// load is as much of the program's `load` as it takes to rename the base's tensors.
func (b *Base) load() (*program.Load, error) {
	l := &program.Load{}
	for _, r := range b.Renames {
		pattern, err := regexp.Compile(r[0])
		if err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", BaseFile, err)
		}
		l.Renames = append(l.Renames, program.Rename{Pattern: pattern, To: r[1]})
	}
	return l, nil
}

// folder has the base's config.json and tokenizer.
func (b *Base) folder() string {
	if info, err := os.Stat(b.Path); err == nil && info.IsDir() {
		return b.Path
	}
	return filepath.Dir(b.Path)
}

const maxJSONBytes = 32 << 20

// readJSON keeps each number's own digits.
func readJSON(path string, into any) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	decoder := json.NewDecoder(io.LimitReader(file, maxJSONBytes))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%s is damaged, or over the limit of %d MiB: %w", path, maxJSONBytes>>20, err)
	}
	return nil
}
