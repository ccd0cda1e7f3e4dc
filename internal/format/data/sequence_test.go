package data

import (
	"slices"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

const tinyTokenizer = `{"pre_tokenizer": {"type": "ByteLevel"},
	"model": {"vocab": {"a": 0, "b": 1, "ab": 70000, "Ċ": 3}, "merges": ["a b"]}}`

func TestTextAsPeopleSaveIt(t *testing.T) {
	const clean, binary = "The café\nis open\n\n", "\x00\x00\r\n\xe9 is not text"
	read := func(content, encoding string) ([][]float64, error) {
		spec := program.Source{Format: program.PlainText, Path: write(t, "t.txt", content), Encoding: encoding}
		return readPass(spec, Options{}, field("y", tensor.I32, 4, 1))
	}
	for _, c := range []struct{ content, encoding, want string }{
		{clean, "", clean},
		{"\ufeff" + clean, "", clean},
		{strings.ReplaceAll(clean, "\n", "\r\n"), "", clean},
		{encode("utf-16be", "\ufeff"+clean), "", clean},
		{encode("utf-16be", clean), "utf-16be", clean},
		{encode("windows-1252", clean), "latin1", clean},
		{binary, "bytes", binary},
	} {
		var y []float64
		for _, b := range []byte(c.want[1:]) {
			y = append(y, float64(b))
		}
		got, err := read(c.content, c.encoding)
		equal(t, c.content, got, [][]float64{y}, err)
	}
	for _, content := range []string{binary, encode("windows-1252", clean), encode("utf-16le", clean)} {
		_, err := read(content, "")
		refused(t, err, "line 1 is not UTF-8 text; name the file's encoding")
	}
	_, err := read(clean, "klingon")
	refused(t, err, `"klingon" is not a known encoding`)
}

func TestTextByTokenizer(t *testing.T) {
	spec := program.Source{Format: program.PlainText, Path: write(t, "t.txt", "abb\r\naab"),
		Tokenizer: write(t, "tokenizer.json", tinyTokenizer)}
	fields := []graph.Field{field("x", tensor.I32, 2, 2), field("y", tensor.I32, 2, 2)}
	got, err := readPass(spec, Options{}, fields...)
	equal(t, "tokens", got, [][]float64{{70000, 1, 3, 0}, {1, 3, 0, 70000}}, err)

	spec.Path = write(t, "t.txt", "a\n\xcf\xf0\xe8\xe2\xe5\xf2")
	_, err = readPass(spec, Options{}, fields...)
	refused(t, err, "t.txt: line 2 is not UTF-8")
}

func llmc(magic, version, count int32) string { return pack(le, [256]int32{magic, version, count}) }

func TestTokenFiles(t *testing.T) {
	fields := []graph.Field{field("x", tensor.I32, 2, 2), field("y", tensor.I32, 2, 2)}
	read := func(content string) ([][]float64, error) {
		return readPass(program.Source{Format: program.Tokens, Path: write(t, "t.bin", content)}, Options{}, fields...)
	}
	narrow, wide := pack(le, counting[uint16](8)), pack(le, counting[int32](8))
	for name, content := range map[string]string{
		"nanoGPT":       narrow,
		"llm.c":         llmc(20240520, 1, 8) + narrow,
		"llm.c's Llama": llmc(20240801, 7, 8) + wide,
		"npy":           npy("<i4", "False", "8,", wide),
	} {
		got, err := read(content)
		equal(t, name, got, [][]float64{{0, 1, 2, 3, 4, 5}, {1, 2, 3, 4, 5, 6}}, err)
	}
	for content, want := range map[string]string{
		narrow + "x":                   "cut short",
		llmc(20240520, 1, 9) + narrow:  "16 bytes are not 9 tokens",
		llmc(20240520, 2, 8) + narrow:  "version 2",
		pack(le, counting[int32](300)): "32-bit tokens",
		narrow[:4]:                     "it has 2 tokens, and one row needs 3",
	} {
		_, err := read(content)
		refused(t, err, want)
	}
}

func TestTokenWidths(t *testing.T) {
	fields := []graph.Field{field("x", tensor.I32, 1, 4)}
	spec := program.Source{Format: program.Tokens, Path: "testdata/tokens_u32.bin"}
	if notes := open(t, spec, Options{}, fields...).Notes(); len(notes) != 1 || !strings.Contains(notes[0], "dtype") {
		t.Errorf("without a dtype, the notes are %q", notes)
	}
	spec.DType = "uint32"
	s := open(t, spec, Options{}, fields...)
	got, err := readBatches(s, fields, 0, 1)
	equal(t, "uint32", got, [][]float64{{100, 101, 102, 103}}, err)
	equal(t, "notes", len(s.Notes()), 0, nil)

	spec.Path = write(t, "t.bin", llmc(20240520, 1, 8)+pack(le, counting[uint16](8)))
	_, err = readPass(spec, Options{}, fields...)
	refused(t, err, "its header says")
}

func TestTrainingWindowsCoverTheirPartAndNoMore(t *testing.T) {
	fields := []graph.Field{field("x", tensor.I32, 8, 4), field("y", tensor.I32, 8, 4)}
	spec := program.Source{Format: program.Tokens, Path: write(t, "t.bin", pack(le, counting[uint16](20))),
		Shuffle: true, Holdout: 0.25, Part: program.TrainPart}
	got := must(readBatches(open(t, spec, Options{Training: true}, fields...), fields, 0, 50))
	for i, x := range got[0] {
		if got[1][i] != x+1 || i%4 > 0 && got[0][i-1] != x-1 {
			t.Fatalf("element %d is not part of a window: %v", i, got)
		}
	}
	equal(t, "first and last token", []float64{slices.Min(got[0]), slices.Max(got[1])}, []float64{0, 14}, nil)

	spec.Part = program.HoldoutPart
	got, err := readPass(spec, Options{}, fields...)
	equal(t, "held out", got, [][]float64{{15, 16, 17, 18}, {16, 17, 18, 19}}, err)
}
