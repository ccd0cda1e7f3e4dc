package export

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"tc/internal/format/safetensors"
)

// peftPrefix comes before each of the model's names in an adapter's file.
const peftPrefix = "base_model.model."

// A loraConfig is adapter_config.json.
type loraConfig struct {
	Type          string             `json:"peft_type"`
	Task          string             `json:"task_type,omitempty"`
	Base          string             `json:"base_model_name_or_path"`
	Rank          int                `json:"r"`
	Alpha         float64            `json:"lora_alpha"`
	Dropout       float64            `json:"lora_dropout"`
	Transposed    bool               `json:"fan_in_fan_out"`
	Layers        []string           `json:"target_modules"`
	Ranks         map[string]int     `json:"rank_pattern"` // of the layers that differ from the first
	Alphas        map[string]float64 `json:"alpha_pattern"`
	Whole         []string           `json:"modules_to_save"`
	InferenceMode bool               `json:"inference_mode"`
}

// adapter is the folder for peft: the LoRA matrices, and any new layer whole.
func (e *exporter) adapter() (files, error) {
	if len(e.Base.Adapters) == 0 {
		return nil, errors.New("the model has no nn.LoRALinear with a rank above 0; give --format transformers")
	}
	config := e.loraConfig()
	for _, m := range e.Base.Tensors {
		if layer := e.layerOf(m.Name); e.isNew(m) && !slices.Contains(config.Whole, layer) {
			config.Whole = append(config.Whole, layer)
		}
	}
	var items []safetensors.Item
	for _, m := range e.Base.Tensors {
		layer := e.layerOf(m.Name)
		isWhole := slices.Contains(config.Whole, layer)
		if isWhole && slices.Contains(config.Layers, layer) {
			return nil, fmt.Errorf("%s is new and has LoRA too, which peft cannot hold; "+
				"give --format transformers", layer)
		}
		if isWhole || e.isAdapter(m.Name) {
			items = append(items, copied(peftPrefix+e.names[m.Name], e.trained[m.Name]))
		} else if err := e.checkUnchanged(m.Name); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(e.Base.Tensors, func(m member) bool { return m.Stored != "" && !m.Fresh }); i >= 0 {
		e.Say("warning: the run stored its base as %s, and peft adds the adapter to the base as it was published; "+
			"--format transformers gives the very model that was trained", e.Base.Tensors[i].Stored)
	}
	return files{"adapter_config.json": jsonFile(config), "adapter_model.safetensors": tensorsFile(items)}, nil
}

func (e *exporter) loraConfig() *loraConfig {
	first := e.Base.Adapters[0]
	c := &loraConfig{
		Type: "LORA", Task: e.task(), Base: e.Base.folder(), InferenceMode: true,
		Rank: e.trained[first.A].Shape[0], Alpha: first.Alpha, Dropout: first.Dropout, Transposed: first.Transposed,
		Ranks: map[string]int{}, Alphas: map[string]float64{},
	}
	for _, a := range e.Base.Adapters {
		layer := e.layerOf(a.Weight)
		c.Layers = append(c.Layers, layer)
		if rank := e.trained[a.A].Shape[0]; rank != c.Rank || a.Alpha != c.Alpha {
			c.Ranks[regexp.QuoteMeta(layer)], c.Alphas[regexp.QuoteMeta(layer)] = rank, a.Alpha
		}
	}
	return c
}

// checkUnchanged compares the values, since a tensor that is not trained may still have come from --weights or a `set`.
func (e *exporter) checkUnchanged(name string) error {
	if same, err := e.isAsInBase(name); same || err != nil {
		return err
	}
	return fmt.Errorf("the run's %s is not that of %s, so an adapter alone would give another model; "+
		"give --format transformers", name, e.Base.Path)
}
