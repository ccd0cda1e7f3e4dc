package export

// This file gives each tensor the name that the library knows it by, and warns where the library's model has other
// tensors than the program's. The libraries fill what they do not find with random values, and go on.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/format/safetensors"
	"tc/internal/program"
)

// A family is how transformers names the parts of one model_type.
type family struct {
	body string   // comes before the names of a bare model, once that has a head
	head []string // the tensors of a classifier of sentences
}

var (
	robertaHead = []string{
		"classifier.dense.bias", "classifier.dense.weight", "classifier.out_proj.bias", "classifier.out_proj.weight",
	}
	decoderHead = []string{"score.weight"}

	families = map[string]family{
		"bert": {"bert.", []string{"classifier.bias", "classifier.weight"}},
		"distilbert": {"distilbert.", []string{
			"classifier.bias", "classifier.weight", "pre_classifier.bias", "pre_classifier.weight",
		}},
		"roberta": {"roberta.", robertaHead}, "xlm-roberta": {"roberta.", robertaHead},
		"mpnet": {"mpnet.", robertaHead}, "electra": {"electra.", robertaHead},
		"gpt2":  {"transformer.", decoderHead},
		"llama": {"model.", decoderHead}, "mistral": {"model.", decoderHead}, "qwen2": {"model.", decoderHead},
	}
)

// The tasks, as peft calls them.
const (
	writesText      = "CAUSAL_LM"
	classifiesTexts = "SEQ_CLS"
)

// task is "" for one that the run's data does not tell.
func (e *exporter) task() string {
	switch e.Base.Data {
	case program.PlainText, program.Tokens, program.Completions:
		return writesText
	case program.Texts:
		if slices.ContainsFunc(e.Base.Tensors, e.isNew) || strings.HasSuffix(e.architecture(), classifierSuffix) {
			return classifiesTexts
		}
	}
	return ""
}

func (e *exporter) architecture() string {
	if names, _ := e.config["architectures"].([]any); len(names) > 0 {
		return fmt.Sprint(names[0])
	}
	return ""
}

// isNew reports whether a tensor is of a layer that the program made, and that is no adapter.
func (e *exporter) isNew(m member) bool { return m.Fresh && !e.isAdapter(m.Name) }

// family takes the program's word for the name of a body that is not in the table.
func (e *exporter) family() family {
	f, known := families[fmt.Sprint(e.config["model_type"])]
	for _, m := range e.Base.Tensors {
		if entry := e.loaded[m.Name]; !known && entry != nil && strings.HasSuffix(m.Name, "."+entry.Name) {
			return family{body: strings.TrimSuffix(m.Name, entry.Name)}
		}
	}
	return f
}

// chooseNames undoes `rename`, which serves the program alone. A new tensor keeps the program's name.
func (e *exporter) chooseNames(published []*safetensors.Entry) {
	family, architecture := e.family(), e.architecture()
	inBody := func(entry *safetensors.Entry) bool { return strings.HasPrefix(entry.Name, family.body) }
	isBare := !slices.ContainsFunc(published, inBody)
	hasHead := e.task() != "" || slices.ContainsFunc(e.Base.Tensors, e.isNew) ||
		strings.Contains(architecture, "For") || strings.Contains(architecture, "Head")
	prefix := ""
	if isBare && hasHead { // transformers would add it by itself, but peft does not
		prefix = family.body
	}
	e.names = map[string]string{}
	for _, m := range e.Base.Tensors {
		e.names[m.Name] = m.Name
		if entry := e.loaded[m.Name]; entry != nil {
			e.names[m.Name] = prefix + modernized(entry.Name, m.Name)
		}
	}
	for _, a := range e.Base.Adapters {
		e.names[a.A], e.names[a.B] = e.layerOf(a.Weight)+".lora_A.weight", e.layerOf(a.Weight)+".lora_B.weight"
	}

	var leftOut []string
	for _, name := range slices.Sorted(maps.Keys(e.loaded)) {
		entry := e.loaded[name]
		if e.names[name] == "" && (isBare || inBody(entry)) && strings.HasSuffix(entry.Name, ".weight") {
			leftOut = append(leftOut, entry.Name)
		}
	}
	if leftOut != nil {
		e.Say("warning: the program left out %s of %s; where the library's model uses those, it is another model",
			diag.List(leftOut, ", "), e.Base.Path)
	}
	e.checkHead(family)
}

// modernized keeps the one change of name that transformers makes too: from TensorFlow's for a norm's tensors.
func modernized(published, inProgram string) string {
	for old, current := range map[string]string{".gamma": ".weight", ".beta": ".bias"} {
		if layer, isOld := strings.CutSuffix(published, old); isOld && strings.HasSuffix(inProgram, current) {
			return layer + current
		}
	}
	return published
}

// layerOf is the library's name for the layer that holds a tensor of the model.
func (e *exporter) layerOf(name string) string {
	name = e.names[name]
	return name[:max(strings.LastIndexByte(name, '.'), 0)]
}

func (e *exporter) checkHead(f family) {
	if f.head == nil || e.task() != classifiesTexts {
		return
	}
	var head []string
	for _, m := range e.Base.Tensors {
		if name := e.names[m.Name]; !e.isAdapter(m.Name) && !strings.HasPrefix(name, f.body) {
			head = append(head, name)
		}
	}
	if slices.Sort(head); !slices.Equal(head, f.head) {
		e.Say("warning: the library's classifier has %s beside its body, and the program has %s, so they differ",
			diag.List(f.head, ", "), cmp.Or(diag.List(head, ", "), "nothing"))
	}
}
