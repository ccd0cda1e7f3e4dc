package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Limits on a tokenizer.json. Commas and braces bound what decoding it can allocate.
const (
	maxFileBytes  = 64 << 20
	maxCommas     = 1 << 21
	maxBraces     = 1 << 17
	maxTokens     = 1 << 20
	maxAddedBytes = 1 << 10
	maxSplitters  = 16
)

// A file is the parts of a tokenizer.json that decide a text's ids. The post-processor, padding
// and truncation apply to whole model inputs, which the program builds itself.
type file struct {
	AddedTokens  []addedToken `json:"added_tokens"`
	Normalizer   *component   `json:"normalizer"`
	PreTokenizer *component   `json:"pre_tokenizer"`
	Model        struct {
		Type         string          `json:"type"`
		Vocab        json.RawMessage `json:"vocab"` // a list in other types of model
		Merges       []pair          `json:"merges"`
		Dropout      float64         `json:"dropout"`
		Unknown      string          `json:"unk_token"`
		Prefix       string          `json:"continuing_subword_prefix"`
		Suffix       string          `json:"end_of_word_suffix"`
		ByteFallback bool            `json:"byte_fallback"`
		IgnoreMerges bool            `json:"ignore_merges"`
	} `json:"model"`
}

// A component is a normalizer or a pre-tokenizer, of any type.
type component struct {
	Type             string                         `json:"type"`
	Normalizers      []*component                   `json:"normalizers"`
	PreTokenizers    []*component                   `json:"pretokenizers"`
	AddPrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"`
	IndividualDigits bool                           `json:"individual_digits"`
	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
}

// flatten replaces each Sequence by its members, and drops nils.
func flatten(components ...*component) (flat []*component) {
	for _, s := range components {
		if s != nil && s.Type == "Sequence" {
			flat = append(flat, flatten(append(s.Normalizers, s.PreTokenizers...)...)...)
		} else if s != nil {
			flat = append(flat, s)
		}
	}
	return flat
}

// A pair is written "a b" in older files, and ["a", "b"] in newer ones.
type pair [2]string

func (p *pair) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, (*[2]string)(p))
	}
	err := json.Unmarshal(text, &p[0])
	p[0], p[1], _ = strings.Cut(p[0], " ")
	return err
}

// Open reads a tokenizer.json, or the one in a folder. It refuses one that it cannot reproduce exactly.
func Open(path string) (*Tokenizer, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "tokenizer.json")
	}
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
	return fmt.Errorf("%s is not supported: tc reads byte-level BPE, as GPT-2, SmolLM2 and Llama 3 use it",
		fmt.Sprintf(format, args...))
}

func parse(text []byte) (*Tokenizer, error) {
	if bytes.Count(text, []byte(",")) > maxCommas || bytes.Count(text, []byte("{")) > maxBraces {
		return nil, fmt.Errorf("it has more than the limit of %d values or %d objects", maxCommas, maxBraces)
	}
	var f file
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &f); err != nil {
		return nil, fmt.Errorf("not a tokenizer.json: %w", err)
	}
	if err := f.checkModel(); err != nil {
		return nil, err
	}
	t := &Tokenizer{}
	for _, s := range flatten(f.Normalizer) {
		if s.Type != "NFC" {
			return nil, unsupported("the normalizer %.40q", s.Type)
		}
		t.nfc = true
	}
	for _, read := range []func(*file) error{t.readSplitters, t.readModel, t.readAdded} {
		if err := read(&f); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (f *file) checkModel() error {
	switch m := f.Model; {
	case m.Vocab == nil:
		return errors.New("not a tokenizer.json: it has no model.vocab")
	case m.Type != "BPE" && m.Type != "":
		return unsupported("the model %.40q", m.Type)
	case m.Merges == nil:
		return unsupported("a model without merges (WordPiece or Unigram)")
	case m.ByteFallback:
		return unsupported("byte_fallback (SentencePiece)")
	case m.Dropout != 0:
		return unsupported("dropout")
	case m.Prefix != "":
		return unsupported("continuing_subword_prefix")
	case m.Suffix != "":
		return unsupported("end_of_word_suffix")
	}
	return nil
}

// readSplitters turns each pre-tokenizer into a splitter. The last must be ByteLevel, and one must split by a pattern.
func (t *Tokenizer) readSplitters(f *file) error {
	components := flatten(f.PreTokenizer)
	if len(components) > maxSplitters {
		return unsupported("a sequence of more than %d pre-tokenizers", maxSplitters)
	}
	byPattern := false
	for i, s := range components {
		split := wholeText
		switch {
		case s.Type == "Digits":
			split = digitsApart(s.IndividualDigits)
		case s.Type == "Split" && (s.Behavior != "Isolated" || s.Invert):
			return unsupported("Split with the behavior %.40q and invert = %v", s.Behavior, s.Invert)
		case s.Type == "Split":
			split, byPattern = patterns[s.Pattern.Regex], true
			if split == nil {
				return unsupported("Split by the pattern %.200q", s.Pattern.Regex+s.Pattern.String)
			}
		case s.Type != "ByteLevel":
			return unsupported("the pre-tokenizer %.40q", s.Type)
		case i != len(components)-1:
			return unsupported("a pre-tokenizer after ByteLevel")
		case s.UseRegex == nil || *s.UseRegex:
			split, byPattern = gpt2Word, true
		}
		t.splitters, t.prefixSpace = append(t.splitters, split), s.AddPrefixSpace
	}
	if len(components) == 0 || components[len(components)-1].Type != "ByteLevel" {
		return unsupported("BPE without the ByteLevel pre-tokenizer")
	}
	if !byPattern {
		return unsupported("ByteLevel with neither use_regex nor a Split")
	}
	return nil
}

func (t *Tokenizer) readModel(f *file) error {
	var vocabulary map[string]int32
	if err := json.Unmarshal(f.Model.Vocab, &vocabulary); err != nil {
		return fmt.Errorf("model.vocab: %w", err)
	}
	if f.Model.IgnoreMerges {
		t.model.words = make(map[string]int32, len(vocabulary))
	}
	for token, id := range vocabulary {
		text, isBytes := fromAlphabet(token)
		if err := t.setText(id, text); err != nil {
			return err
		}
		if f.Model.IgnoreMerges && isBytes {
			t.model.words[text] = id
		}
	}
	for letter, b := range alphabet {
		id, ok := vocabulary[string(letter)]
		if !ok && f.Model.Unknown != "" {
			return unsupported("unk_token with a vocabulary that lacks some bytes")
		} else if !ok {
			id = none
		}
		t.model.byteIDs[b] = id
	}
	t.model.merges = make(map[[2]int32]merge, len(f.Model.Merges))
	for rank, p := range f.Model.Merges {
		var ids [3]int32
		for i, token := range [...]string{p[0], p[1], p[0] + p[1]} {
			var ok bool
			ids[i], ok = vocabulary[token]
			if !ok {
				return fmt.Errorf("merge %d needs the token %.40q, which is not in the vocabulary", rank, token)
			}
		}
		t.model.merges[[2]int32(ids[:2])] = merge{int32(rank), ids[2]}
	}
	return nil
}

func (t *Tokenizer) readAdded(f *file) error {
	for _, token := range f.AddedTokens {
		switch {
		case token.SingleWord:
			return unsupported("single_word, on the added token %.40q,", token.Content)
		case token.Content == "" || len(token.Content) > maxAddedBytes:
			return fmt.Errorf("the added token %d is empty, or longer than the limit of %d bytes",
				token.ID, maxAddedBytes)
		case token.Normalized:
			t.addedNormalized.add(t.normalize(token.Content), &token)
		default:
			t.addedRaw.add(token.Content, &token)
		}
		if err := t.setText(token.ID, token.Content); err != nil {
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

// alphabet gives the byte that each letter of a vocabulary stands for. A byte that is printable
// in Latin-1 stands for itself; the others take the code points from 256 on.
var alphabet = func() map[rune]byte {
	letters, next := map[rune]byte{}, rune(256)
	for b := range rune(256) {
		if b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad {
			letters[b] = byte(b)
		} else {
			letters[next] = byte(b)
			next++
		}
	}
	return letters
}()

// fromAlphabet decodes a token to the bytes that it stands for. It returns a token with other letters unchanged.
func fromAlphabet(token string) (text string, isBytes bool) {
	decoded := make([]byte, 0, len(token))
	for _, letter := range token {
		b, ok := alphabet[letter]
		if !ok {
			return token, false
		}
		decoded = append(decoded, b)
	}
	return string(decoded), true
}
