package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// A pretrainedModel is a model's folder, and the outputs of transformers or timm that pretrained/record.py recorded.
type pretrainedModel struct {
	Folder, Example string
	Consts          map[string]string
	Shape           tensor.Shape
	Stride          int
	Logits          []float64 // one in Stride
	Tokens          []int32   // the prompt and its greedy continuation
	Text            string
	Sentences       []string // that an encoder reads
}

func (m pretrainedModel) tiny() bool { return strings.HasPrefix(m.Folder, "tiny-") }

func eachPretrainedModel(t *testing.T, test func(*testing.T, pretrainedModel)) {
	t.Parallel()
	var models []pretrainedModel
	if err := json.Unmarshal(read(t, "pretrained", "references.json"), &models); err != nil {
		t.Fatal(err)
	}
	for _, m := range models {
		t.Run(m.Folder, func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

// flags point the model's example at its folder. A published one is looked for in TC_MODELS.
func (m pretrainedModel) flags(t *testing.T) []string {
	t.Helper()
	folder := filepath.Join("pretrained", m.Folder)
	if !m.tiny() {
		folder = filepath.Join(os.Getenv("TC_MODELS"), m.Folder)
		needs := []string{"model.safetensors", "config.json"}
		if m.Example == "resnet18" {
			needs = needs[:1]
		}
		for _, name := range needs {
			if _, err := os.Stat(filepath.Join(folder, name)); err != nil {
				t.Skip("it is not in TC_MODELS")
			}
		}
	}
	flags := []string{"--target", "cpu", "--set", "model=" + folder}
	if m.Example == "resnet18" {
		images := ringImages(t, m.Consts["size"])
		flags = append(flags, "--set", "images="+images, "--set", "holdout=0.5", "--set", "batch=2")
	}
	if m.Example == "bert" {
		var rows strings.Builder
		for i, text := range slices.Repeat(m.Sentences, 2) {
			fmt.Fprintf(&rows, `{"text": %q, "label": %d}`+"\n", text, i%len(m.Sentences))
		}
		sentences := write(t, filepath.Join(t.TempDir(), "rows.jsonl"), rows.String())
		flags = append(flags, settings("holdout=0.5 batch=3 classes=3 lengths=[48]")...)
		flags = append(flags, "--set", "sentences="+sentences)
	}
	for name, value := range m.Consts {
		flags = append(flags, "--set", name+"="+value)
	}
	return flags
}

// ringImages writes record.py's two images twice: to train on, and to hold out.
func ringImages(t *testing.T, side string) string {
	t.Helper()
	var size int
	if err := json.Unmarshal([]byte(side), &size); err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	for n := range 2 {
		rings := image.NewNRGBA(image.Rect(0, 0, size, size))
		for i := range rings.Pix {
			y, x, c := i/4/size, i/4%size, i%4
			rings.Pix[i] = []byte{byte((x*x+(n+1)*y*y)/40 + 70*c), 255}[c/3]
		}
		writeImages(t, filepath.Join(folder, fmt.Sprint(n)), rings, 2)
	}
	return folder
}

func writeImages(t *testing.T, folder string, picture image.Image, copies int) {
	t.Helper()
	var file bytes.Buffer
	if err := errors.Join(png.Encode(&file, picture), os.MkdirAll(folder, 0o777)); err != nil {
		t.Fatal(err)
	}
	for i := range copies {
		write(t, filepath.Join(folder, fmt.Sprint(i, ".png")), file.String())
	}
}

func TestPretrainedLogits(t *testing.T) {
	slow(t)
	eachPretrainedModel(t, func(t *testing.T, m pretrainedModel) {
		file, block, out := example(m.Example), "held_out", t.TempDir()
		if m.Tokens != nil {
			block = "prompted"
			program := string(read(t, file)) + "eval prompted { output(logits = net(start[none])) }\n"
			file = write(t, filepath.Join(t.TempDir(), "model.tl"), program)
		}
		if m.Sentences != nil {
			const pooled = "output(logits = net.bert(x, mask))\n"
			program := strings.Replace(string(read(t, file)), "report(loss", pooled+"report(loss", 1)
			file = write(t, filepath.Join(t.TempDir(), "model.tl"), program)
		}
		tc(t, append([]string{"run", file, "--only", block, "--out", out}, m.flags(t)...)...)
		got := readTensors(t, out, block+".safetensors")["logits"]
		if !slices.Equal(got.Shape, m.Shape) {
			t.Fatalf("the logits are %v, want %v", got.Shape, m.Shape)
		}
		worst := 0.0
		for i, want := range m.Logits {
			worst = max(worst, math.Abs(got.At(i*m.Stride)-want))
		}
		t.Logf("the largest difference is %.1e", worst)
		if !(worst < 1e-3) {
			t.Fail()
		}
	})
}

func TestPretrainedGreedyText(t *testing.T) {
	eachPretrainedModel(t, func(t *testing.T, m pretrainedModel) {
		if m.Tokens == nil {
			t.Skip("it writes no text")
		}
		out := t.TempDir()
		var progress bytes.Buffer
		run := command(append([]string{"run", example(m.Example), "--only", "sample", "--out", out}, m.flags(t)...)...)
		run.Stderr = &progress
		text, err := run.Output()
		if err != nil {
			t.Fatalf("%v\n%s", err, &progress)
		}
		got := tensor.As[int32](readTensors(t, out, "sample.safetensors")["tokens"].Data)
		if !slices.Equal(got, m.Tokens) {
			t.Errorf("the tokens are\n%v, want\n%v", got, m.Tokens)
		}
		want := m.Text
		if m.tiny() { // an untrained model continues the prompt with bytes that are not UTF-8
			want = m.Consts["prompt"]
		}
		if !strings.HasPrefix(string(text), want) {
			t.Errorf("the text is %q, want %q", text, want)
		}
	})
}

// Fine-tuning lowers the held-out loss, and changes the chosen tensors alone.
func TestPretrainedFineTuning(t *testing.T) {
	slow(t)
	eachPretrainedModel(t, func(t *testing.T, m pretrainedModel) {
		if !m.tiny() {
			t.Skip("it is too slow")
		}
		flags, trained := m.flags(t), ".lora_"
		if m.Sentences != nil {
			t.Skip("the manual's page trains it")
		}
		if m.Tokens == nil {
			flags, trained = append(flags, settings("new_head=true head_only=true classes=2")...), "net.fc."
		} else {
			text := write(t, filepath.Join(t.TempDir(), "input.txt"), strings.Repeat("One day, one day. ", 100))
			flags = append(flags, "--set", "text="+text, "--set", "holdout=0.1", "--set", "tokens=1")
		}
		train := func(steps string) (loss float64, weights map[string]tensor.Tensor) {
			out := t.TempDir()
			args := []string{"run", example(m.Example), "--steps", steps, "--out", out}
			tc(t, slices.Concat(args, flags, settings("lr=0.01"))...)
			for line := range bytes.Lines(read(t, out, "metrics.jsonl")) {
				var row struct {
					Block  string
					Values struct{ Loss float64 }
				}
				if json.Unmarshal(line, &row) == nil && row.Block == "held_out" {
					loss = row.Values.Loss
				}
			}
			return loss, readTensors(t, out, "weights.safetensors")
		}
		first, before := train("0")
		last, after := train("40")
		if !(last > 0 && last < 0.98*first) {
			t.Errorf("the held-out loss goes from %g to %g", first, last)
		}
		for name := range before {
			changed := !bytes.Equal(before[name].Data, after[name].Data)
			if strings.HasPrefix(name, "net.") && changed != strings.Contains(name, trained) {
				t.Errorf("%s: changed is %v", name, changed)
			}
		}
	})
}

// publishedSizes is the part of each published config.json that its example reads.
var publishedSizes = map[string]string{
	"gpt2": `{"model_type": "gpt2", "activation_function": "gelu_new", "n_layer": 12, "n_head": 12, "n_embd": 768,
		"n_positions": 1024, "vocab_size": 50257, "layer_norm_epsilon": 1e-05,
		"attn_pdrop": 0.1, "embd_pdrop": 0.1, "resid_pdrop": 0.1}`,
	"llama": `{"model_type": "llama", "hidden_act": "silu", "num_hidden_layers": 30, "num_attention_heads": 9,
		"num_key_value_heads": 3, "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152,
		"rope_theta": 100000, "rope_scaling": null, "rms_norm_eps": 1e-05, "tie_word_embeddings": true,
		"eos_token_id": 2}`,
	"resnet18": `{"pretrained_cfg": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}`,
}

// Planning needs a model's config.json, and neither its weights nor its tokenizer.
func TestPretrainedExamplesPlan(t *testing.T) {
	t.Parallel()
	model := func(name string) string {
		return "model=" + filepath.Dir(write(t, filepath.Join(t.TempDir(), "config.json"), publishedSizes[name]))
	}
	for name, want := range map[string]int{
		"gpt2":     124_439_808 + 294_912, // the model, and its LoRA adapters
		"llama":    134_515_008 + 460_800,
		"resnet18": 11_181_642,
	} {
		if p := planOf(t, example(name), "--set", model(name)); p.ByKind["parameters"] != 4*want {
			t.Errorf("%s has %d parameters, want %d", name, p.ByKind["parameters"]/4, want)
		}
	}
	if p := planOf(t, example("gpt2"), "--set", model("gpt2"), "--budget", "600MiB"); p.Arena > 600*mib {
		t.Errorf("LoRA on GPT-2 takes %d bytes", p.Arena)
	}
}

// The first release's examples took their sizes from --set, and ResNet's took arrays.
func TestTheExamplesTakeTheReleasedSettings(t *testing.T) {
	t.Parallel()
	for name, consts := range map[string]string{
		"gpt2": "n_layer=2 n_head=2 n_embd=16 n_positions=96 vocab_size=280 prefix=transformer. pdrop=0",
		"llama": "num_hidden_layers=2 num_attention_heads=4 num_key_value_heads=2 hidden_size=16 head_dim=4 " +
			"intermediate_size=24 vocab_size=280 rms_norm_eps=1e-06 tie_word_embeddings=false eos_token_id=0 " +
			"rope_theta=10000.0",
	} {
		args := []string{"run", example(name), "--only", "sample", "--target", "interp", "--out", t.TempDir()}
		tc(t, append(args, settings(consts+" context=8 prompt=a tokens=1 model=pretrained/tiny-"+name)...)...)
	}

	pixels := tensor.New(tensor.Type{DType: tensor.U8, Shape: tensor.Shape{4, 8, 8, 3}})
	labels := tensor.New(tensor.Type{DType: tensor.U8, Shape: tensor.Shape{4}})
	picture := image.NewNRGBA(image.Rect(0, 0, 8, 8))
	for i := range pixels.Data {
		pixel := picture.Pix[i/3%64*4:]
		pixels.Data[i], pixel[i%3], pixel[3] = byte(i%192), byte(i%192), 255
	}
	var arrays bytes.Buffer
	items := []safetensors.Item{safetensors.InMemory("x", pixels), safetensors.InMemory("y", labels)}
	if err := safetensors.Write(&arrays, items, nil); err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	writeImages(t, filepath.Join(folder, "a"), picture, 4)
	logits := func(images string) []byte {
		out := t.TempDir()
		args := []string{"run", example("resnet18"), "--only", "held_out", "--target", "interp", "--out", out}
		consts := "model=pretrained/tiny-resnet depths=1,2,1,1 widths=4,4,8,8 size=8 batch=2 holdout=0.5 images="
		tc(t, append(args, settings(consts+images)...)...)
		return readTensors(t, out, "held_out.safetensors")["logits"].Data
	}
	if !bytes.Equal(logits(write(t, filepath.Join(t.TempDir(), "rows.safetensors"), arrays.String())), logits(folder)) {
		t.Error("an image gives other logits from an array than from a folder")
	}
}

func TestThePlanCountsATokenizer(t *testing.T) {
	t.Parallel()
	const folder = "pretrained/tiny-bert"
	want := 8 * len(read(t, folder, "tokenizer.json"))
	plan := planOf(t, example("bert"), settings("model="+folder+" lengths=[8]")...)
	if !slices.ContainsFunc(plan.Outside, func(part overhead) bool { return part.Bytes == want }) {
		t.Errorf("outside the arena are %v, and none is %d", plan.Outside, want)
	}
}

func TestPhotographsStayWithinThePlansFigure(t *testing.T) {
	long(t)
	folder := t.TempDir()
	writeImages(t, filepath.Join(folder, "a"), image.NewRGBA64(image.Rect(0, 0, 4032, 3024)), 6)
	model := write(t, filepath.Join(t.TempDir(), "model.tl"), fmt.Sprintf(`import data
eval look(data = data.images(%q, 8)) {
    input x: u8[4, 3, 8, 8]
    report(level = mean(f32(x)))
}`, folder))
	var run struct {
		Peak int `json:"peak_rss_bytes"`
	}
	out := t.TempDir()
	tc(t, "run", model, "--target", "cpu", "--out", out)
	if err := json.Unmarshal(read(t, out, "run.json"), &run); err != nil {
		t.Fatal(err)
	}
	planned := 0
	for _, part := range planOf(t, model).Outside {
		planned += part.Bytes
	}
	if run.Peak == 0 || run.Peak > planned {
		t.Errorf("the process took %d bytes, and the plan says %d", run.Peak, planned)
	}
}
