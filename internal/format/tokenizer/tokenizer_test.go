package tokenizer

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// cases is what testdata/generate.py recorded from Hugging Face's tokenizers.
var cases = func() (c struct {
	Base     map[string]any
	Texts    []string
	Variants map[string]struct {
		Changes map[string]any
		IDs     [][]int32
	}
}) {
	must(0, json.Unmarshal(must(os.ReadFile("testdata/cases.json")), &c))
	return c
}()

func variant(name string) *Tokenizer {
	f := maps.Clone(cases.Base)
	maps.Copy(f, cases.Variants[name].Changes)
	return must(parse(must(json.Marshal(f))))
}

func TestEncodeMatchesTheReference(t *testing.T) {
	for name, want := range cases.Variants {
		tokenizer := variant(name)
		for i, text := range cases.Texts {
			if got := tokenizer.Encode(text); !slices.Equal(got, want.IDs[i]) {
				t.Errorf("%s on %q:\n got %v\nwant %v", name, text, got, want.IDs[i])
			}
		}
	}
}

// TC_MODELS is a folder of model folders from Hugging Face. The digests are of the reference's ids.
func TestPublishedTokenizers(t *testing.T) {
	for model, want := range map[string][2]string{
		"gpt2":                  {"76d1654a7608766b", "887a6e687dd672d5"},
		"distilgpt2":            {"76d1654a7608766b", "887a6e687dd672d5"},
		"SmolLM2-135M-Instruct": {"7da5971b4855b258", "4bec71e9eff3f0f2"},
	} {
		t.Run(model, func(t *testing.T) {
			if os.Getenv("TC_MODELS") == "" {
				t.Skip("TC_MODELS is not set")
			}
			tokenizer, err := Open(filepath.Join(os.Getenv("TC_MODELS"), model))
			if os.IsNotExist(err) {
				t.Skip(err)
			}
			texts := []string{strings.Join(cases.Texts, "") + "<|endoftext|><|im_start|>"}
			if plays, err := os.ReadFile("../../../../shared/data/tinyshakespeare.txt"); err == nil {
				texts = append(texts, string(plays))
			}
			for i, text := range texts {
				digest := sha256.Sum256(fmt.Append(nil, must(tokenizer, err).Encode(text)))
				if got := fmt.Sprintf("%x", digest[:8]); got != want[i] {
					t.Errorf("the ids of %.30q have the digest %s, want %s", text, got, want[i])
				}
			}
		})
	}
}

func TestABreakChangesNoToken(t *testing.T) {
	bits := []string{
		"the", "a", " ", " ", "\n", "\n", "\r", "'s", "?", "12", "e\u0301", "\u0301", "語", "<|end|>", "<mask>",
	}
	for name := range cases.Variants {
		tokenizer, random, breaks := variant(name), rand.New(rand.NewPCG(1, 2)), 0
		for range 500 {
			var text string
			for range 30 {
				text += bits[random.IntN(len(bits))]
			}
			i := tokenizer.lastBreak([]byte(text))
			inParts := append(tokenizer.Encode(text[:i]), tokenizer.Encode(text[i:])...)
			if !slices.Equal(inParts, tokenizer.Encode(text)) {
				t.Fatalf("%s: the tokens change with a cut between %q and %q", name, text[:i], text[i:])
			}
			breaks += min(i, 1)
		}
		if breaks < 100 {
			t.Errorf("%s: only %d texts had a break", name, breaks)
		}
	}
}

func TestEncodeStream(t *testing.T) {
	tokenizer, text := variant("GPT-2"), strings.Repeat(strings.Join(cases.Texts, ""), 4000)
	var got []int32
	parts := 0
	err := tokenizer.EncodeStream(strings.NewReader(text), func(ids []int32) error {
		got, parts = append(got, ids...), parts+1
		return nil
	})
	if err != nil || parts < 2 || !slices.Equal(got, tokenizer.Encode(text)) {
		t.Errorf("%d tokens in %d parts, with the error %v", len(got), parts, err)
	}
}

func TestDecoderWritesWholeCharacters(t *testing.T) {
	var out strings.Builder
	d := Bytes().NewDecoder(&out)
	for _, step := range []struct {
		ids  []int32
		want string
	}{{[]int32{'a', 0xe8}, "a"}, {[]int32{0xaa}, "a"}, {[]int32{0x9e, 0xff, 256, -1, 0xc3}, "a語\ufffd\ufffd"}} {
		must(0, d.Write(step.ids))
		if out.String() != step.want {
			t.Errorf("got %q, want %q", out.String(), step.want)
		}
	}
	must(0, d.Flush())
	if strings.Count(out.String(), "\ufffd") != 3 {
		t.Errorf("after the flush: %q", out.String())
	}
}

const tiny = `{"added_tokens": [{"id": 4, "content": "<s>"}],
	"normalizer": null, "pre_tokenizer": {"type": "ByteLevel"},
	"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "ba": 3}, "merges": ["a b"]}}`

func TestIgnoreMerges(t *testing.T) {
	for option, want := range map[string][]int32{"false": {1, 0}, "true": {3}} {
		tokenizer := must(parse([]byte(strings.Replace(tiny, `"merges"`, `"ignore_merges": `+option+`, "merges"`, 1))))
		if got := tokenizer.Encode("ba"); !slices.Equal(got, want) {
			t.Errorf("ignore_merges = %s: got %v, want %v", option, got, want)
		}
	}
}

var refusals = [][3]string{ // a text in tiny, its replacement, and a part of the error
	{`"BPE"`, `"WordPiece"`, `the model "WordPiece" is not supported`},
	{`"merges"`, `"byte_fallback": true, "merges"`, "byte_fallback"},
	{`"merges"`, `"unk_token": "a", "merges"`, "unk_token"},
	{`null`, `{"type": "Sequence", "normalizers": [{"type": "Lowercase"}]}`, `the normalizer "Lowercase"`},
	{`"ByteLevel"`, `"Metaspace"`, `the pre-tokenizer "Metaspace"`},
	{`"ByteLevel"`, `"Split", "behavior": "Isolated", "pattern": {"Regex": "x+"}`, `the pattern "x+"`},
	{`"ByteLevel"`, `"Digits"`, "without the ByteLevel"},
	{`"<s>"`, `"<s>", "single_word": true`, "single_word"},
	{`"a b"`, `["b", "b"]`, `needs the token "bb"`},
	{`"id": 4`, `"id": 2000000000`, "ids are from 0 to 1048575"},
	{`"model"`, `"other"`, "not a tokenizer.json"},
}

func TestRefusals(t *testing.T) {
	tooManyObjects := [3]string{`{"id"`, strings.Repeat("{},", maxBraces) + `{"id"`, "more than the limit"}
	for _, c := range append(refusals, tooManyObjects) {
		_, err := parse([]byte(strings.Replace(tiny, c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got the error %v, want one with %q", err, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(tiny, "ab<s> ba")
	for _, c := range refusals {
		f.Add(strings.Replace(tiny, c[0], c[1], 1), "ab")
	}
	f.Fuzz(func(t *testing.T, file, text string) {
		tokenizer, err := parse([]byte(file))
		if err != nil {
			return
		}
		for _, id := range tokenizer.Encode(text) {
			if id < 0 || int(id) >= tokenizer.Size() {
				t.Fatalf("the id %d is outside a vocabulary of %d", id, tokenizer.Size())
			}
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	for _, text := range cases.Texts {
		f.Add(text)
	}
	tokenizers := []*Tokenizer{Bytes(), variant("SmolLM2"), variant("Llama 3")}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, "<mask>", "[mask]") // it swallows spaces
		for _, tokenizer := range tokenizers {
			if got := tokenizer.Decode(tokenizer.Encode(text)); got != text && utf8.ValidString(text) {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	})
}
