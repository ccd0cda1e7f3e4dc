package tests

// Some pages of the manual fine-tune a published model on a user's files. Under test, a tiny model stands in for it.

import (
	"bytes"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

// standIns write what a page needs into its folder, and return the flags that each `tc run` needs for the tiny model.
var standIns = map[string]func(t *testing.T, folder string) (flags string){
	"images.md": func(t *testing.T, folder string) string {
		copyModel(t, "tiny-resnet", folder, "resnet18.a1_in1k")
		write(t, filepath.Join(folder, "resnet18.a1_in1k", "config.json"), `{"num_classes": 5}`)
		for i, class := range []string{"flower", "china"} {
			plain := &image.Gray{Pix: []byte{byte(255 * i)}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)}
			writeImages(t, filepath.Join(folder, "images", class), plain, 10)
			writeImages(t, filepath.Join(folder, "new", "ab"[i:i+1]), plain, 1)
		}
		return "--set depths=1,2,1,1 --set widths=4,4,8,8 --set size=8 --set head_only=true --set lr=1 --target interp"
	},
	"sentences.md": func(t *testing.T, folder string) string {
		copyModel(t, "tiny-bert", folder, "minilm")
		type row struct {
			Text  string `parquet:"text"`
			Label string `parquet:"label"`
		}
		rows := slices.Repeat([]row{
			{"O Juliet, my love!", "ROMEO"}, {"The tribunes of Rome and the people.", "MENENIUS"},
			{"One day.", "GLOUCESTER"},
		}, 10)
		rows[len(rows)-1].Label = "ROMEO" // so that the held-out loss rises again as the model grows sure
		var file bytes.Buffer
		if err := parquet.Write(&file, rows); err != nil {
			t.Fatal(err)
		}
		write(t, filepath.Join(folder, "sentences.parquet"), file.String())
		return "--set lengths=16,32 --set batch=6 --set lr=0.01 --set every=10 --target interp"
	},
	"completions.md": func(t *testing.T, folder string) string {
		copyModel(t, "tiny-llama", folder, "SmolLM2-135M-Instruct")
		const pair = `{"prompt": "When?", "completion": "One day."}` + "\n"
		write(t, filepath.Join(folder, "pairs.jsonl"), strings.Repeat(pair, 20))
		return "--set context=96 --set steps=3 --set tokens=1 --set user=Q --set assistant=A --target interp"
	},
}

func copyModel(t *testing.T, tiny, folder, name string) {
	if err := os.CopyFS(filepath.Join(folder, name), os.DirFS(filepath.Join("pretrained", tiny))); err != nil {
		t.Fatal(err)
	}
}
