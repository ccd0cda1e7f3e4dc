package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// A Format is the library that is to load the folder.
type Format string

// The formats.
const (
	PEFT         Format = "peft"
	Transformers Format = "transformers"
)

// A Request is one export.
type Request struct {
	Format  Format
	Base    *Base
	Weights string                           // the run's file
	Classes []string                         // by number, if they have names
	Out     string                           // a folder that is new or empty
	Say     func(format string, args ...any) // takes warnings
}

// An exporter has the files of a request open.
type exporter struct {
	Request
	config  map[string]any
	trained map[string]*value             // by the names in the model
	loaded  map[string]*safetensors.Entry // likewise, of the base
	names   map[string]string             // likewise, what the library calls each
}

// A value is a tensor of the trained model. Its entry may be the base's, which the run rounded to format.
type value struct {
	*safetensors.Entry
	format tensor.DType
}

// floats returns what the run computed with.
func (v *value) floats() (tensor.Tensor, error) {
	t, err := v.Read(v.format)
	if err != nil || v.format == tensor.F32 {
		return t, err
	}
	return t.To(tensor.F32), nil
}

// files are the contents of a folder, by name.
type files map[string]func(io.Writer) error

// Write makes the folder. If it fails, it leaves no file there.
func Write(r Request) error {
	if entries, _ := os.ReadDir(r.Out); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and was left alone; remove it, or give another --out", r.Out)
	}
	if len(r.Base.Outside) > 0 {
		return fmt.Errorf("the run trained %s, which the model that `load` filled does not have, so an export would "+
			"lack that\n  make all one model, and name the new tensors in `fresh`", diag.List(r.Base.Outside, ", "))
	}
	weights, err := safetensors.Open(r.Weights)
	if err != nil {
		return err
	}
	defer weights.Close()
	e := &exporter{Request: r}
	base, err := safetensors.Open(r.Base.Path)
	if err == nil {
		defer base.Close()
		err = readJSON(filepath.Join(r.Base.folder(), "config.json"), &e.config)
	}
	if err != nil || e.config == nil {
		return fmt.Errorf("cannot read the model that the run started from, with its config.json: %v\n"+
			"  if it has moved, give --base FOLDER", err)
	}
	if err := e.match(weights, base); err != nil {
		return err
	}
	contents, err := map[Format]func() (files, error){PEFT: e.adapter, Transformers: e.model}[r.Format]()
	if err != nil {
		return err
	}
	e.addCompanions(contents)
	return contents.write(r.Out)
}

// match finds each tensor of the model in the run's weights, or else in the base: a run may save only what it trained.
func (e *exporter) match(weights, base *safetensors.File) error {
	load, err := e.Base.load()
	if err != nil {
		return err
	}
	e.trained, e.loaded = map[string]*value{}, map[string]*safetensors.Entry{}
	for _, entry := range base.Entries {
		e.loaded[load.NameFor(entry.Name)] = entry
	}
	for _, m := range e.Base.Tensors {
		entry, original := weights.Lookup(m.Saved), e.loaded[m.Name]
		switch {
		case !m.Fresh && (original == nil || entry != nil && !slices.Equal(entry.Shape, original.Shape)):
			return fmt.Errorf("%s is not the model that the run started from: its %s is missing, or has another shape",
				e.Base.Path, m.Name)
		case entry == nil && (m.Fresh || m.Replaced):
			return fmt.Errorf("%s lacks %s, which is not the base's; run with --save all", e.Weights, m.Saved)
		case entry == nil:
			entry = original
		}
		e.trained[m.Name] = &value{entry, m.format()}
		if strings.Contains(m.Name, "lora_") && !e.isAdapter(m.Name) {
			return fmt.Errorf("%s is not of an nn.LoRALinear with a fixed alpha, so its scale is not known", m.Saved)
		}
	}
	if err := errors.Join(e.checkAdapters(), e.checkBase(weights)); err != nil {
		return err
	}
	e.chooseNames(base.Entries)
	return nil
}

func (e *exporter) isAdapter(name string) bool {
	return slices.ContainsFunc(e.Base.Adapters, func(a adapter) bool { return a.A == name || a.B == name })
}

func (e *exporter) checkAdapters() error {
	for _, a := range e.Base.Adapters {
		w, down, up := e.trained[a.Weight], e.trained[a.A], e.trained[a.B]
		fits := w != nil && down != nil && up != nil && len(down.Shape) == 2 && len(up.Shape) == 2 &&
			down.Shape[0] == up.Shape[1] && w.Shape.Elements() > 0 && down.Shape[0] > 0
		if fits {
			want := tensor.Shape{up.Shape[0], down.Shape[1]}
			if a.Transposed {
				slices.Reverse(want)
			}
			fits = slices.Equal(w.Shape, want)
		}
		if !fits {
			return fmt.Errorf("the adapter of %s in %s does not fit what %s says", a.Weight, e.Weights, BaseFile)
		}
	}
	return nil
}

// copied writes floats as f32, and any other tensor as it is.
func copied(name string, entry *value) safetensors.Item {
	t := tensor.Type{DType: tensor.F32, Shape: entry.Shape}
	for _, dtype := range []tensor.DType{tensor.I32, tensor.U8, tensor.Bool} {
		if entry.DType == safetensors.Stored(dtype) {
			t.DType = dtype
		}
	}
	return safetensors.Item{Name: name, Type: t, Data: func(w io.Writer) error {
		if entry.format == tensor.F32 {
			return entry.CopyTo(w, t.DType)
		}
		floats, err := entry.floats()
		if err == nil {
			_, err = w.Write(floats.Data)
		}
		return err
	}}
}

func tensorsFile(items []safetensors.Item) func(io.Writer) error {
	return func(w io.Writer) error { return safetensors.Write(w, items, map[string]string{"format": "pt"}) }
}

func jsonFile(value any) func(io.Writer) error {
	return func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
}

// companions are the files of a model's folder that training does not change.
var companions = []string{
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.model",
	"vocab.txt", "vocab.json", "merges.txt", "chat_template.jinja",
	"generation_config.json", "preprocessor_config.json",
}

func (e *exporter) addCompanions(contents files) {
	for _, name := range companions {
		path := filepath.Join(e.Base.folder(), name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		contents[name] = func(w io.Writer) error {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			_, err = io.Copy(w, file)
			return errors.Join(err, file.Close())
		}
	}
}

func (contents files) write(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return host.WriteError("in "+folder, err)
	}
	names := slices.Sorted(maps.Keys(contents))
	for i, name := range names {
		if err := host.Replace(filepath.Join(folder, name), contents[name]); err != nil {
			for _, written := range names[:i] {
				_ = os.Remove(filepath.Join(folder, written))
			}
			return err
		}
	}
	return nil
}
