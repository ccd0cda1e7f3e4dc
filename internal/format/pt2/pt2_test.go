package pt2

import (
	"archive/zip"
	"bytes"
	"io"
	"strings"
	"testing"

	"tc/internal/ir/tensor"
)

// edited is the fixture net.pt2, with a text replaced in the records whose names have an ending.
func edited(tb testing.TB, ending, old, replacement string) []byte {
	z, err := zip.OpenReader("../../../tests/pytorch/net.pt2")
	if err != nil {
		tb.Fatal(err)
	}
	defer z.Close()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, record := range z.File {
		r, _ := record.Open()
		data, _ := io.ReadAll(r)
		if strings.HasSuffix(record.Name, ending) {
			data = bytes.ReplaceAll(data, []byte(old), []byte(replacement))
		}
		to, _ := w.CreateHeader(&zip.FileHeader{Name: record.Name})
		_, _ = to.Write(data)
	}
	if err := w.Close(); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

// readAll reads a model and all of its weights.
func readAll(data []byte) error {
	a, err := newArchive(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	m, err := a.readModel()
	if err != nil {
		return err
	}
	m.FindTies()
	for _, axis := range m.DynamicAxes() {
		Bindings{}.Match(axis.Size, 3)
	}
	entries, err := a.entries()
	for _, e := range entries {
		if e.Shape.Elements() < 1<<16 && err == nil {
			err = e.CopyTo(io.Discard, tensor.F32)
		}
	}
	return err
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ ending, old, replacement, want string }{
		{"model.json", `"major": 8`, `"major": 9`, "schema version 9."},
		{"archive_version", "0", "1", `archive_version is "1"`},
		{"byteorder", "little", "big", `byteorder is "big"`},
		{"model.json", `"[1, {`, `"[2, {`, "TreeSpec has version 2"},
		{"model.json", `{"buffer":`, `{"token":`, `input of the kind "token"`},
		{"model.json", `"nodes": [`, `"nodes": [null, `, "a node is null"},
		{"weights_config.json", `"use_pickle": false`, `"use_pickle": true`, "is a pickle, which tc never opens"},
		{"weights_config.json", `_offset": {"as_int": 0}`, `_offset": {"as_int": 1}`, "reaches outside"},
		{"weights_config.json", `"strides": [{"as_int": 8}`, `"strides": [{"as_int": -8}`, "reaches outside"},
		{"weights_config.json", `"weight_0"`, `"../../x"`, "it has no data/weights/../../x"},
		{"weights_config.json", `"dtype": 7`, `"dtype": 10`, "a tensor of complex64"},
	} {
		err := readAll(edited(t, c.ending, c.old, c.replacement))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s in %s, the error is %v, want %q", c.replacement, c.ending, err, c.want)
		}
	}
	if err := readAll(edited(t, "model.json", `"minor": `, `"minor": 1`)); err != nil {
		t.Errorf("a later minor version is refused: %v", err)
	}
}

func TestSizes(t *testing.T) {
	const s0 = "Symbol('s0', positive=True, integer=True)"
	odd, sizes := Size{formula: "Add(Mul(Integer(2), " + s0 + "), Integer(-1))"}, Bindings{}
	if (Bindings{}).Match(odd, 8) || !sizes.Match(odd, 9) || sizes.Match(Size{formula: s0}, 4) {
		t.Errorf("2 * s0 - 1 should match 9 and not 8, and make s0 5: %v", sizes)
	}
	if v, ok := sizes.Value(Size{formula: "Max(Integer(1), FloorDiv(" + s0 + ", Integer(2)))"}); !ok || v != 2 {
		t.Errorf("max(1, 5 // 2) is %d", v)
	}
	if _, ok := sizes.Value(Size{formula: "Gamma(" + s0 + ")"}); ok {
		t.Error("an unknown function has a value")
	}
}

func TestTheUsersFrameIsPreferred(t *testing.T) {
	const (
		user    = "File \"/home/a/train.py\", line 3, in forward\n    return net(x)\n"
		library = "  File \"/v/lib/python3/site-packages/timm/net.py\", line 5, in forward\n    y = fc(x)\n    ^^^^^\n"
		torch   = "  File \"/v/lib/python3.12/site-packages/torch/nn/linear.py\", line 7, in forward\n    linear(x)\n"
	)
	for trace, want := range map[string]frame{
		user + library + torch: {"train.py", "return net(x)", 3, byUser},
		library + torch:        {"timm/net.py", "y = fc(x)", 5, byLibrary},
		torch:                  {"torch/nn/linear.py", "linear(x)", 7, byPyTorch},
	} {
		if got := framesOf(trace, "/home/a"); len(got) != 1 || got[0] != want {
			t.Errorf("the frames are %v, want %v", got, want)
		}
	}
}

// FuzzRead edits the records, since the zip format's checksums would reject nearly any edit of the file's own bytes.
func FuzzRead(f *testing.F) {
	f.Add("model.json", `"as_int": 8`, `"as_int": 9`)
	f.Add("config.json", `"as_int": 1}`, `"as_int": 0}`)
	f.Add("model.json", `children_spec`, `children`)
	f.Add(".json", `"sizes": [`, `"sizes": [{"as_int": 4611686018427387904}, `)
	f.Fuzz(func(t *testing.T, ending, old, replacement string) {
		if len(old) > 0 && len(replacement) < 200 {
			_ = readAll(edited(t, ending, old, replacement))
		}
	})
}
