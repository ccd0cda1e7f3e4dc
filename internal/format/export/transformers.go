package export

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// model is the folder for transformers: every tensor in f32, with LoRA merged.
func (e *exporter) model() (files, error) {
	var items []safetensors.Item
	classes := e.publishedClasses()
	for _, m := range e.Base.Tensors {
		if e.isAdapter(m.Name) {
			continue
		}
		item := copied(e.names[m.Name], e.trained[m.Name])
		if i := slices.IndexFunc(e.Base.Adapters, func(a adapter) bool { return a.Weight == m.Name }); i >= 0 {
			item.DType, item.Data = tensor.F32, func(w io.Writer) error { return e.merge(w, e.Base.Adapters[i]) }
		}
		if m.Fresh && len(item.Shape) == 2 { // the last such is the head
			classes = item.Shape[0]
		}
		if item.Name == "lm_head.weight" { // the library would otherwise take the embedding for it
			e.config["tie_word_embeddings"] = false
		}
		items = append(items, item)
	}
	// The library would otherwise round the weights to the base's type.
	for _, key := range []string{"dtype", "torch_dtype"} {
		if _, has := e.config[key]; has {
			e.config[key] = "float32"
		}
	}
	if classes > 0 && e.task() != writesText {
		e.describeHead(classes)
	}
	return files{"config.json": jsonFile(e.config), "model.safetensors": tensorsFile(items)}, nil
}

// publishedClasses is the size of the base's own head, if the run's data has given its classes other names.
func (e *exporter) publishedClasses() int {
	labels, _ := e.config["id2label"].(map[string]any)
	if e.Classes == nil || !strings.HasSuffix(e.architecture(), "Classification") {
		return 0
	}
	return len(labels)
}

const classifierSuffix = "ForSequenceClassification"

// headSuffix is what follows a family's name in that of an architecture.
var headSuffix = regexp.MustCompile(`(For[A-Z]\w*|(LMHead)?Model)$`)

// describeHead makes the configuration that of a classifier with a new head.
func (e *exporter) describeHead(classes int) {
	labels, names, numbers := make([]string, classes), map[string]string{}, map[string]int{}
	for i := range labels {
		labels[i] = fmt.Sprint("LABEL_", i)
		if i < len(e.Classes) {
			labels[i] = e.Classes[i]
		}
		names[strconv.Itoa(i)], numbers[labels[i]] = labels[i], i
	}
	if _, isTimm := e.config["num_classes"]; isTimm {
		e.config["num_classes"], e.config["label_names"] = classes, labels
		if defaults, ok := e.config["pretrained_cfg"].(map[string]any); ok {
			defaults["num_classes"] = classes
		}
		return
	}
	e.config["id2label"], e.config["label2id"] = names, numbers
	delete(e.config, "_num_labels")
	delete(e.config, "problem_type") // the library tells it from the labels
	if name := e.architecture(); e.task() == classifiesTexts && name != "" {
		e.config["architectures"] = []string{headSuffix.ReplaceAllString(name, "") + classifierSuffix}
	}
}

// merge writes weight + alpha / rank * B @ A. It holds one layer in memory.
func (e *exporter) merge(w io.Writer, a adapter) error {
	var read [3]tensor.Tensor
	for i, name := range []string{a.Weight, a.A, a.B} {
		var err error
		if read[i], err = e.trained[name].floats(); err != nil {
			return err
		}
	}
	weight := tensor.As[float32](read[0].Data)
	down, up := tensor.As[float32](read[1].Data), tensor.As[float32](read[2].Data)
	rank, inputs, outputs := read[1].Shape[0], read[1].Shape[1], read[2].Shape[0]
	outStride, inStride := inputs, 1
	if a.Transposed {
		outStride, inStride = 1, outputs
	}
	change := make([]float64, inputs)
	for out := range outputs {
		clear(change)
		for r, factor := range up[out*rank:][:rank] {
			for in, v := range down[r*inputs:][:inputs] {
				change[in] += float64(factor) * float64(v)
			}
		}
		for in, sum := range change {
			weight[out*outStride+in*inStride] += float32(sum * a.Alpha / float64(rank))
		}
	}
	_, err := w.Write(read[0].Data)
	return err
}
