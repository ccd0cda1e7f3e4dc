package tcx

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sample(t testing.TB) (*Archive, []byte) {
	a := &Archive{
		Manifest: Manifest{
			Version: Version, Main: "model.tl",
			Set: map[string]string{"batch": "3"}, Folders: []string{".", "/project"},
		},
		Sources: map[string][]byte{"model.tl": []byte("# main"), "../layers.tl": []byte("# shared")},
		Objects: []byte("machine code"),
	}
	path := filepath.Join(t.TempDir(), "model.tcx")
	if err := a.Write(path); err != nil {
		t.Fatal(err)
	}
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return a, file
}

func parseBytes(file []byte) (*Archive, error) { return parse(bytes.NewReader(file), int64(len(file))) }

func TestRoundTrip(t *testing.T) {
	want, file := sample(t)
	got, err := parseBytes(file)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestRefusals(t *testing.T) {
	holding := func(name, text string) func(*zip.Writer) {
		return func(w *zip.Writer) {
			entry, _ := w.Create(name)
			_, _ = entry.Write([]byte(text))
		}
	}
	many := func(n int) func(*zip.Writer) {
		return func(w *zip.Writer) {
			for i := range n {
				_, _ = w.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i)})
			}
		}
	}
	huge := func(w *zip.Writer) { _, _ = w.CreateRaw(&zip.FileHeader{Name: "huge", UncompressedSize64: 1 << 40}) }
	for _, c := range []struct {
		want string
		fill func(*zip.Writer)
	}{
		{"has no manifest.json", holding("other", "")},
		{"version 2 of the format", holding(manifestName, `{"version": 2, "sources": 7}`)},
		{"manifest is damaged", holding(manifestName, `{"version": 1, "main": "a.tl"}`)},
		{"has no sources/0.tl", holding(manifestName, `{"version": 1, "main": "a.tl", "sources": ["a.tl"]}`)},
		{`entry named "../x"`, holding("../x", "")},
		{`"huge" is too large`, huge},
		{"more than 20000 entries", many(maxEntries + 1)},
		{"it is too large", many(100_000)},
	} {
		var file bytes.Buffer
		w := zip.NewWriter(&file)
		c.fill(w)
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		if _, err := parseBytes(file.Bytes()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	_, file := sample(f)
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		if a, err := parseBytes(file); err == nil {
			main, readFile := a.Mount("model.tcx")
			if _, err := readFile(main); err != nil {
				t.Error(err)
			}
		}
	})
}
