package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Limits on a tokenizer.json. Commas and braces bound what decoding it can allocate.
const (
	maxFileBytes  = 64 << 20
	maxCommas     = 1 << 21
	maxBraces     = 1 << 17
	maxTokens     = 1 << 20
	maxTokenBytes = 1 << 10 // of an added token, and of one of WordPiece or Unigram
	maxSteps      = 16      // normalizers, and likewise pre-tokenizers
)

// A file is the parts of a tokenizer.json that tc uses. The lengths to pad and cut to are the program's.
type file struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component   `json:"normalizer"`
	PreTokenizer  *component   `json:"pre_tokenizer"`
	Model         modelSpec    `json:"model"`
	PostProcessor *component   `json:"post_processor"`
	Decoder       *component   `json:"decoder"`
	Padding       *struct {
		ID int32 `json:"pad_id"`
	} `json:"padding"`
}

// A modelSpec is a model of any type.
type modelSpec struct {
	Type         string          `json:"type"`
	Vocab        json.RawMessage `json:"vocab"`
	Merges       []pair          `json:"merges"`
	Dropout      float64         `json:"dropout"`
	Unknown      string          `json:"unk_token"`
	UnknownID    *int32          `json:"unk_id"`
	FuseUnknown  bool            `json:"fuse_unk"`
	Prefix       string          `json:"continuing_subword_prefix"`
	Suffix       string          `json:"end_of_word_suffix"`
	ByteFallback bool            `json:"byte_fallback"`
	IgnoreMerges bool            `json:"ignore_merges"`
	MaxLetters   int             `json:"max_input_chars_per_word"`
}

// A component is a normalizer, a pre-tokenizer, a post-processor or a decoder, of any type.
type component struct {
	Type string `json:"type"`

	// Of a Sequence:
	Normalizers, PreTokenizers, Processors, Decoders []*component

	// Of normalizers:
	CleanText    bool   `json:"clean_text"`
	ChineseApart bool   `json:"handle_chinese_chars"`
	StripAccents *bool  `json:"strip_accents"`
	Lowercase    bool   `json:"lowercase"`
	StripLeft    bool   `json:"strip_left"`
	StripRight   bool   `json:"strip_right"`
	Prepend      string `json:"prepend"`
	Content      string `json:"content"`
	CharMap      []byte `json:"precompiled_charsmap"`

	// Of pre-tokenizers:
	AddPrefixSpace   *bool    `json:"add_prefix_space"`
	UseRegex         *bool    `json:"use_regex"`
	IndividualDigits bool     `json:"individual_digits"`
	Pattern          pattern  `json:"pattern"`
	Behavior         behavior `json:"behavior"`
	Invert           bool     `json:"invert"`
	Replacement      string   `json:"replacement"`
	PrependScheme    string   `json:"prepend_scheme"`
	Split            *bool    `json:"split"`

	// Of post-processors:
	CLS, SEP      namedID
	Single        []struct{ SpecialToken *struct{ ID string } }
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`

	// Of decoders:
	Prefix  string `json:"prefix"`
	Cleanup bool   `json:"cleanup"`
	Start   int    `json:"start"`
}

func orTrue(option *bool) bool { return option == nil || *option }

// flatten replaces each Sequence by its members, and drops nils.
func flatten(components ...*component) (flat []*component) {
	for _, s := range components {
		if s != nil && s.Type == "Sequence" {
			flat = append(flat, flatten(slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders)...)...)
		} else if s != nil {
			flat = append(flat, s)
		}
	}
	return flat
}

func fileAt(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, "tokenizer.json")
	}
	return path
}

// MemoryFor estimates what Open takes, from the size of the file. It is 0 if there is none.
func MemoryFor(path string) int {
	const factor = 8 // a little above what SmolLM2's and XLM-R's take
	info, err := os.Stat(fileAt(path))
	if err != nil {
		return 0
	}
	return factor * int(min(info.Size(), maxFileBytes))
}

// Open reads a tokenizer.json, or the one in a folder. It refuses one that it cannot reproduce exactly.
func Open(path string) (*Tokenizer, error) {
	path = fileAt(path)
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s: it has %d bytes; the limit for a tokenizer.json is %d MiB",
			path, info.Size(), maxFileBytes>>20)
	}
	text := make([]byte, info.Size())
	if _, err := io.ReadFull(f, text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s is not supported", fmt.Sprintf(format, args...))
}

func parse(text []byte) (*Tokenizer, error) {
	if bytes.Count(text, []byte(",")) > maxCommas || bytes.Count(text, []byte("{")) > maxBraces {
		return nil, fmt.Errorf("it has more than the limit of %d values or %d objects", maxCommas, maxBraces)
	}
	var f file
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &f); err != nil {
		return nil, fmt.Errorf("not a tokenizer.json: %w", err)
	}
	if f.Model.Vocab == nil {
		return nil, errors.New("not a tokenizer.json: it has no model.vocab")
	}
	t := &Tokenizer{}
	for _, read := range []func(*file) error{t.readSteps, t.readModel, t.readAdded, t.readSpecial} {
		if err := read(&f); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// readSteps reads what acts on a text before the model does.
func (t *Tokenizer) readSteps(f *file) error {
	normalizers, preTokenizers := flatten(f.Normalizer), flatten(f.PreTokenizer)
	if max(len(normalizers), len(preTokenizers), len(flatten(f.Decoder)), len(flatten(f.PostProcessor))) > maxSteps {
		return unsupported("a sequence of more than %d steps", maxSteps)
	}
	for _, c := range normalizers {
		step, err := normalizerOf(c)
		if err != nil {
			return err
		}
		t.normalizers = append(t.normalizers, step)
	}
	for i, c := range preTokenizers {
		steps, err := splittersOf(c)
		if err != nil {
			return err
		}
		if c.Type == "ByteLevel" && i != len(preTokenizers)-1 {
			return unsupported("a pre-tokenizer after ByteLevel")
		}
		t.splitters = append(t.splitters, steps...)
	}
	return nil
}

// kind is the model's type. Older files leave that to be told from the other keys.
func (spec *modelSpec) kind() string {
	switch {
	case spec.Type != "":
		return spec.Type
	case spec.Merges != nil:
		return "BPE"
	case spec.Vocab[0] == '[':
		return "Unigram"
	case spec.MaxLetters > 0:
		return "WordPiece"
	}
	return "WordLevel"
}

func (spec *modelSpec) build() (m model, vocabulary map[string]int32, err error) {
	if spec.kind() == "Unigram" {
		return newUnigram(spec)
	}
	build := map[string]func(*modelSpec, map[string]int32) (model, error){"BPE": newBPE, "WordPiece": newWordPiece}
	if build[spec.kind()] == nil {
		return nil, nil, fmt.Errorf("%w: tc reads BPE, WordPiece and Unigram",
			unsupported("the model %.40q", spec.kind()))
	}
	if err := json.Unmarshal(spec.Vocab, &vocabulary); err != nil {
		return nil, nil, fmt.Errorf("model.vocab: %w", err)
	}
	m, err = build[spec.kind()](spec, vocabulary)
	return m, vocabulary, err
}

func (t *Tokenizer) readModel(f *file) error {
	m, vocabulary, err := f.Model.build()
	if err != nil {
		return err
	}
	t.model, t.startSpace = m, f.dropsStartSpace()
	_, isBPE := m.(*bpe)
	textOf := f.speller()
	for token, id := range vocabulary {
		if len(token) > maxTokenBytes && !isBPE {
			return fmt.Errorf("the token %d is longer than the limit of %d bytes", id, maxTokenBytes)
		}
		if err := t.setText(id, textOf(token)); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tokenizer) readAdded(f *file) error {
	textOf := f.speller()
	for _, token := range f.AddedTokens {
		switch {
		case token.SingleWord:
			return unsupported("single_word, on the added token %.40q,", token.Content)
		case token.Content == "" || len(token.Content) > maxTokenBytes:
			return fmt.Errorf("the added token %d is empty, or longer than the limit of %d bytes",
				token.ID, maxTokenBytes)
		case token.Normalized:
			content, err := t.normalize(token.Content)
			if err != nil {
				return err
			}
			if content != "" {
				t.addedNormalized.add(content, &token)
			}
		default:
			t.addedRaw.add(token.Content, &token)
		}
		text := token.Content
		if !f.isByteLevel() {
			text = textOf(text)
		}
		if err := t.setText(token.ID, text); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tokenizer) setText(id int32, text string) error {
	if id < 0 || id >= maxTokens {
		return fmt.Errorf("the token %.40q has the id %d; ids are from 0 to %d", text, id, maxTokens-1)
	}
	if missing := int(id) + 1 - len(t.text); missing > 0 {
		t.text = append(t.text, make([]string, missing)...)
	}
	t.text[id] = text
	return nil
}
