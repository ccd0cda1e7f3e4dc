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
			got := slices.Concat(tokenizer.Opening, must(tokenizer.Encode(text)), tokenizer.Closing)
			if !slices.Equal(got, want.IDs[i]) {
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
		"bert-base-uncased":     {"ae9210e03ce53c66", "760bfff9ecd25e42"},
		"t5-small":              {"fb160cad21f7b021", "c67c1904e5da5487"},
		"xlm-roberta-base":      {"62d3f0dbb628759a", "68aa86b229b49cd8"},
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
				digest := sha256.Sum256(fmt.Append(nil, must(must(tokenizer, err).Encode(text))))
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
		for range 120 {
			var text string
			for range 200 {
				text += bits[random.IntN(len(bits))]
			}
			i, before, err := tokenizer.NewEncoder().lastBreak([]byte(text))
			must(0, err)
			second := must(tokenizer.Encode(before.text + text[i:]))[before.tokens:]
			if !slices.Equal(append(must(tokenizer.Encode(text[:i])), second...), must(tokenizer.Encode(text))) {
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
	text := strings.Repeat(strings.Join(cases.Texts, ""), 2500)
	for _, name := range []string{"GPT-2", "Llama 2"} {
		tokenizer, got, parts := variant(name), []int32{}, 0
		err := tokenizer.EncodeStream(strings.NewReader(text), func(ids []int32) error {
			got, parts = append(got, ids...), parts+1
			return nil
		})
		if err != nil || parts < 2 || !slices.Equal(got, must(tokenizer.Encode(text))) {
			t.Errorf("%s: %d tokens in %d parts, with the error %v", name, len(got), parts, err)
		}
	}
}

func TestDecodeAndPadding(t *testing.T) {
	for name, want := range map[string]string{
		"BERT": "the cats, naive", "T5": "The cats, naive", "Llama 2": "The cats, naive",
	} {
		tokenizer := variant(name)
		if got := tokenizer.Decode(must(tokenizer.Encode("The cats, naive"))); got != want || tokenizer.Padding != 1 {
			t.Errorf("%s gives %q and pads with %d, want %q and 1", name, got, tokenizer.Padding, want)
		}
	}
	if tokenizer := variant("Llama 2"); tokenizer.Decode(must(tokenizer.Encode("a 語"))) != "a 語" {
		t.Error("the tokens of bytes do not come back as their letter")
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
		if got := must(tokenizer.Encode("ba")); !slices.Equal(got, want) {
			t.Errorf("ignore_merges = %s: got %v, want %v", option, got, want)
		}
	}
}

var refusals = [][3]string{ // a text in tiny, its replacement, and a part of the error
	{`"BPE"`, `"WordLevel"`, `the model "WordLevel" is not supported`},
	{`"BPE"`, `"WordPiece"`, `the unk_token "" is not in the vocabulary`},
	{`"merges"`, `"dropout": 0.1, "merges"`, "dropout"},
	{`null`, `{"type": "Sequence", "normalizers": [{"type": "Nmt"}]}`, `the normalizer "Nmt"`},
	{`null`, `{"type": "Precompiled", "precompiled_charsmap": "/wAAAA=="}`, "cut short"},
	{`null`, `null, "post_processor": {"type": "BertProcessing", "cls": ["c", 9]}`, "special token 9"},
	{`"ByteLevel"`, `"UnicodeScripts"`, `the pre-tokenizer "UnicodeScripts"`},
	{`"ByteLevel"`, `"Split", "behavior": "Isolated", "pattern": {"Regex": "(x"}`, `the pattern "(x"`},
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
	for _, name := range []string{"BERT", "T5", "Llama 2"} {
		f.Add(string(must(json.Marshal(cases.Variants[name].Changes))), cases.Texts[3])
	}
	for _, c := range refusals {
		f.Add(strings.Replace(tiny, c[0], c[1], 1), "ab")
	}
	f.Fuzz(func(t *testing.T, file, text string) {
		tokenizer, err := parse([]byte(file))
		if err != nil {
			return
		}
		ids, _ := tokenizer.Encode(text)
		tokenizer.Decode(ids)
		for _, id := range ids {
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
			if got := tokenizer.Decode(must(tokenizer.Encode(text))); got != text && utf8.ValidString(text) {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	})
}
