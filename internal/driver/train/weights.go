package train

// This file writes the files of weights. One that leaves frozen tensors out has their checksums instead.

import (
	"encoding/json"
	"io"
	"os"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/format/export"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
)

func (r runner) saveWeights() error { return r.storeWeights(weightsFile, map[string]string{}) }

func (r runner) storeWeights(name string, metadata map[string]string) error {
	if !r.writesFolder() {
		return nil
	}
	// The transformers library reads only files whose metadata names a framework.
	metadata["format"] = "pt"
	isKept := func(v *graph.Var) bool {
		return r.options.Save == SaveAll || r.frozen.changed[v.Name] || r.frozen.onlyInFolder[v.Name]
	}
	var vars, leftOut []*graph.Var
	for _, v := range r.program.VarsOf(graph.Parameter, graph.State) {
		if isKept(v) {
			vars = append(vars, v)
		} else {
			leftOut = append(leftOut, v)
		}
	}
	if leftOut != nil {
		described, err := r.describeFrozen(leftOut)
		if err != nil {
			return err
		}
		text, _ := json.Marshal(described) // texts and numbers always encode
		metadata[export.LeftOutKey] = string(text)
	}

	// What a block alone does not hold is copied from the file of --weights, or from the one that a resume replaces.
	entryOf := func(*graph.Var) *safetensors.Entry { return nil }
	if r.weights != nil {
		entryOf = r.weights.Given
	}
	if r.options.Resume && r.frozen.unheld != nil && r.folder.has(weightsFile) {
		old, err := safetensors.Open(r.folder.path(weightsFile))
		if err != nil {
			return err
		}
		defer old.Close()
		entryOf = func(v *graph.Var) *safetensors.Entry { return old.Lookup(v.Name) }
	}
	var copied []safetensors.Item
	for _, v := range r.frozen.unheld {
		// The run cannot tell whether such a tensor has another source, so a resume keeps it whatever --save says.
		if entry := entryOf(v); entry != nil && slices.Equal(entry.Shape, v.Shape) && (isKept(v) || r.options.Resume) {
			data := func(w io.Writer) error { return entry.CopyTo(w, v.DType) }
			copied = append(copied, safetensors.Item{Name: v.Name, Type: v.Type, Data: data})
		}
	}
	return r.store(name, vars, metadata, copied...)
}

// replacesGiven reports whether the file of --weights is one that the run will write.
func (r *Run) replacesGiven() bool {
	given, _ := os.Stat(r.options.Weights)
	return slices.ContainsFunc([]string{weightsFile, BestFile}, func(name string) bool {
		info, err := os.Stat(r.folder.path(name))
		return err == nil && os.SameFile(info, given)
	})
}

// warnOfAnotherBase compares the initial values with those that the file of --weights has left out. One that is now in
// another format cannot be compared.
func (r runner) warnOfAnotherBase() error {
	var then map[string]remade
	if !r.isLeader() || json.Unmarshal([]byte(r.weights.GivenMetadata[export.LeftOutKey]), &then) != nil {
		return nil
	}
	vars := slices.DeleteFunc(slices.Clone(r.program.Vars), func(v *graph.Var) bool {
		return then[v.Name].Type != v.String() || then[v.Name].Checksum == nil
	})
	sums, err := r.checksumsOf(vars)
	var names []string
	for _, v := range vars {
		if sums[v.Name] != *then[v.Name].Checksum {
			names = append(names, v.Name)
		}
	}
	if names != nil && err == nil {
		r.say("warning: %s was trained with other values of %s; check the files of `load`, and --seed",
			r.options.Weights, diag.List(names, ", "))
	}
	return err
}
