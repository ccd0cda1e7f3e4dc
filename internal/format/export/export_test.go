package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

func matrix(name string, rows int, values ...float32) safetensors.Item {
	t := tensor.New(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{rows, len(values) / rows}})
	copy(tensor.As[float32](t.Data), values)
	return safetensors.InMemory(name, t)
}

// A model of one layer that is stored as [in, out], as GPT-2's are, and a new head.
const (
	record = `{"version": 1, "data": "texts", "tensors": [{"saved": "h.weight", "name": "h.weight"},
		{"saved": "a", "name": "h.lora_A.weight", "fresh": true},
		{"saved": "b", "name": "h.lora_B.weight", "fresh": true},
		{"saved": "head", "name": "score.weight", "fresh": true}],
		"adapters": [{"weight": "h.weight", "a": "h.lora_A.weight", "b": "h.lora_B.weight",
			"alpha": 2, "transposed": true}]}`
	config = `{"architectures": ["TinyModel"]}`
)

// exported runs an export, with one folder for both the run and its base.
func exported(t *testing.T, format Format, record, config string) (out string, err error) {
	var tensors bytes.Buffer
	err = safetensors.Write(&tensors, []safetensors.Item{
		matrix("h.weight", 2, 1, 2, 3, 4, 5, 6), matrix("a", 1, 10, 20), matrix("b", 3, 1, 0, -1),
		matrix("head", 2, 7, 8),
	}, nil)
	folder := t.TempDir()
	for name, text := range map[string]string{
		BaseFile: record, "config.json": config, "model.safetensors": tensors.String(),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	base, err := ReadBase(folder)
	if err != nil {
		return "", err
	}
	base.Path, out = folder, filepath.Join(folder, "out")
	return out, Write(Request{
		Format: format, Base: base, Weights: folder, Classes: []string{"no", "yes"}, Out: out, Say: t.Logf,
	})
}

func requireJSON(t *testing.T, path string, want map[string]string) {
	var got map[string]any
	if err := readJSON(path, &got); err != nil {
		t.Fatal(err)
	}
	for key, value := range want {
		if text, _ := json.Marshal(got[key]); string(text) != value {
			t.Errorf("%s is %s, want %s", key, text, value)
		}
	}
}

func TestAMergedClassifier(t *testing.T) {
	out, err := exported(t, Transformers, record, config)
	if err != nil {
		t.Fatal(err)
	}
	requireJSON(t, filepath.Join(out, "config.json"), map[string]string{
		"architectures": `["TinyForSequenceClassification"]`, "id2label": `{"0":"no","1":"yes"}`,
	})
	file, err := safetensors.Open(out)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	merged, err := file.Lookup("h.weight").Read(tensor.F32)
	want := []float32{21, 2, -17, 44, 5, -34}
	if got := tensor.As[float32](merged.Data); err != nil || len(file.Entries) != 2 || !slices.Equal(got, want) {
		t.Errorf("%d tensors, with the weight %v (%v), want 2 and %v", len(file.Entries), got, err, want)
	}
}

func TestAnAdapterForABodyWithoutItsName(t *testing.T) {
	out, err := exported(t, PEFT, record, `{"model_type": "gpt2"}`)
	if err != nil {
		t.Fatal(err)
	}
	requireJSON(t, filepath.Join(out, "adapter_config.json"), map[string]string{
		"target_modules": `["transformer.h"]`, "modules_to_save": `["score"]`, "task_type": `"SEQ_CLS"`,
		"r": "1", "lora_alpha": "2", "fan_in_fan_out": "true",
	})
}

func TestTheConfigurationFollowsTheHead(t *testing.T) {
	untied := strings.NewReplacer(`"texts"`, `"text"`, "score", "lm_head").Replace(record)
	out, err := exported(t, Transformers, untied, `{"tie_word_embeddings": true}`)
	if err != nil {
		t.Fatal(err)
	}
	requireJSON(t, filepath.Join(out, "config.json"),
		map[string]string{"tie_word_embeddings": "false", "id2label": "null"})

	kept := strings.Replace(record, `"score.weight", "fresh": true`, `"head"`, 1)
	out, err = exported(t, Transformers, kept,
		`{"architectures": ["TinyForSequenceClassification"], "id2label": {"0": "sad", "1": "glad"}}`)
	if err != nil {
		t.Fatal(err)
	}
	requireJSON(t, filepath.Join(out, "config.json"), map[string]string{"id2label": `{"0":"no","1":"yes"}`})
}

func FuzzExport(f *testing.F) {
	f.Add(record, config)
	f.Fuzz(func(t *testing.T, record, config string) {
		for _, format := range []Format{PEFT, Transformers} {
			out, err := exported(t, format, record, config)
			if written, _ := os.ReadDir(out); (err == nil) != (len(written) == 2) || len(written) == 1 {
				t.Errorf("%s wrote %d files, with the error %v", format, len(written), err)
			}
		}
	})
}
