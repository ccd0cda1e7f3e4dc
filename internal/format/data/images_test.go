package data

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

func grey(level byte) string {
	var file bytes.Buffer
	must(0, png.Encode(&file, &image.Gray{Pix: []byte{level}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)}))
	return file.String()
}

func imagesIn(t *testing.T, files map[string]string) program.Source {
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(content), 0o600))
	}
	return program.Source{Format: program.Images, Path: folder, Height: 1, Width: 1, Holdout: 0.25}
}

var imageFields = []graph.Field{field("x", tensor.U8, 2, 3, 1, 1), field("y", tensor.I32, 2)}

func TestImagesHoldOutFromEveryClass(t *testing.T) {
	spec := imagesIn(t, map[string]string{
		"dog/1.png": grey(4), "dog/more/2.PNG": grey(5), "eel/1.png": grey(6),
		"cat/1.png": grey(1), "cat/2.jpg": grey(2), "cat/3.png": grey(3),
		"cat/._1.png": "", "cat/Thumbs.db": "", ".cache/1.png": "", "__MACOSX/1.png": "", "dog/notes.txt": "",
	})
	for part, want := range map[program.Part][][]float64{
		program.TrainPart:   {{1, 1, 1, 2, 2, 2, 4, 4, 4, 6, 6, 6}, {0, 0, 1, 2}},
		program.HoldoutPart: {{3, 3, 3, 5, 5, 5}, {0, 1}},
	} {
		spec.Part = part
		got, err := readPass(spec, Options{}, imageFields...)
		equal(t, partPhrases[part], got, want, err)
	}
	notes := open(t, spec, Options{}, imageFields...).Notes()
	const skipped = `skipped 1 file not named as JPEG, PNG or WebP: "dog/notes.txt"`
	if len(notes) != 2 || !strings.HasSuffix(notes[1], skipped) {
		t.Errorf("the notes are %q", notes)
	}
}

func TestImagesShareTheirClasses(t *testing.T) {
	options := Options{Schema: &Schema{Classes: []string{"cat", "dog"}}}
	got, err := readPass(imagesIn(t, map[string]string{"dog/1.png": grey(4)}), options, imageFields...)
	equal(t, "a later folder", got, [][]float64{{4, 4, 4}, {1}}, err)
	_, err = readPass(imagesIn(t, map[string]string{"eel/1.png": grey(4)}), options, imageFields...)
	refused(t, err, `the folder "eel" is not one of the classes`)
	got, err = readPass(imagesIn(t, map[string]string{"b.png": grey(2), "a.png": grey(1)}), options, imageFields[0])
	equal(t, "without classes", got, [][]float64{{1, 1, 1, 2, 2, 2}}, err)
}

func TestImagesThatAreRefused(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"a/2.png: it is not JPEG":          {"a/1.png": grey(1), "a/2.png": "<html>"},
		"a/2.png: png: invalid format":     {"a/1.png": grey(1), "a/2.png": grey(1)[:45]},
		"needs one for each class":         {"1.png": grey(1)},
		"1.png is in no class's folder":    {"1.png": grey(1), "a/1.png": grey(1)},
		"b has no JPEG, PNG or WebP image": {"a/1.png": grey(1), "b/1.gif": ""},
		"would be one class":               {"a/1.png": grey(1), "a./1.png": grey(1)},
	} {
		_, err := readPass(imagesIn(t, files), Options{Training: true}, imageFields...)
		refused(t, err, want)
	}
	_, err := readPass(imagesIn(t, nil), Options{}, field("x", tensor.U8, 2, 1, 1, 3))
	refused(t, err, "its images are u8[2, 3, 1, 1], but input x is u8[2, 1, 1, 3]")
}
